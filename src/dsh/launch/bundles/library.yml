# Titles, search and export of sessions.
patch: []
