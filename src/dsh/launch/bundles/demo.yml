command: Watch a scripted model fix a small project. Needs no key.
extends: [base]
patch:
  - insert:
      - { id: demo, name: dsh.apps.demo.app, required: true }
