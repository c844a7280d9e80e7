# Terminals and language servers.
patch: []
