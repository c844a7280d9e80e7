command: Run a file of tasks, each in its own copy of a project
extends: [base]
patch:
  - insert:
      - { id: batch, name: dsh.apps.batch.app, required: true }
  # Each copy is thrown away with its task, and the batch takes its own diff.
  - { id: checkpoints, disabled: true }
  - { id: rewind, disabled: true }
  - { id: schedules, disabled: true }
