command: Serve JSON-RPC on stdin and stdout, for programs
extends: [base]
preload: { aiohttp: null }
patch:
  - insert:
      - { id: sdk, name: dsh.apps.sdk.server, required: true }
