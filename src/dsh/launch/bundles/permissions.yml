# Rules, destructive commands and trust.
patch: []
