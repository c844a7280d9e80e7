command: Run one task and print the answer.
extends: [base]
preload: [aiohttp]
patch:
  - insert:
      - { id: headless, name: dsh.apps.headless.app, required: true }
