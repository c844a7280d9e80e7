command: Open the app in a browser
extends: [web-ui]
preload: { aiohttp.web: null }
patch:
  - insert:
      - { id: web, name: dsh.apps.web.app, required: true }
