command: Serve the Agent Client Protocol on stdin and stdout, for editors
extends: [live]
preload: { aiohttp: aiohttp.resolver }
patch:
  - insert:
      - { id: acp, name: dsh.apps.acp.server, required: true }
