command: Open the app in a window of its own
extends: [web-ui]
preload: { aiohttp.web: null }
patch:
  - insert:
      - { id: desktop, name: dsh.apps.desktop.app, required: true }
