command: Add, list, remove or sign in to MCP servers
extends: [base]
patch:
  - insert:
      - { id: mcp-app, name: dsh.apps.mcp, required: true }
