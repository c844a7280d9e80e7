# Undoing turns.
patch: []
