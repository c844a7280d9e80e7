# Cost, and limits on it.
patch: []
