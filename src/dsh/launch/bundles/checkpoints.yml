# Undoing turns.
patch:
  - insert:
      - { id: checkpoints, name: dsh.features.checkpoints.service }
      - { id: rewind, name: dsh.features.checkpoints.commands }
