command: Run one task and print the answer
extends: [base]
preload: { aiohttp: aiohttp.resolver }  # After that, it loads certificates.
patch:
  - insert:
      - { id: headless, name: dsh.apps.headless.app, required: true }
  # The process ends with the task, so nothing could be delivered later.
  - { id: schedules, disabled: true }
