command: Watch a scripted model fix a small project, without a key
extends: [web-ui]
patch:
  - insert:
      - { id: demo, name: dsh.apps.demo.app, required: true }
