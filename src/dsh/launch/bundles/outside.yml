# MCP servers and the web.
patch: []
