# Beyond this machine: the web, and MCP servers.
patch:
  - insert:
      - { id: web-fetch, name: dsh.features.web.fetch }
      - { id: web-search, name: dsh.features.web.search }
      - { id: mcp, name: dsh.features.mcp.service }
