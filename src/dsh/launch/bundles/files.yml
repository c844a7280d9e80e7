# Files, search and instructions.
patch: []
