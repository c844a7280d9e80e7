command: Serve JSON-RPC on stdin and stdout, for programs
extends: [base]
preload: { aiohttp: aiohttp.resolver }
patch:
  - insert:
      - { id: sdk, name: dsh.apps.sdk.server, required: true }
