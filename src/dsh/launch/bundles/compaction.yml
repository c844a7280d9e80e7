# Keeping a long session inside the window.
patch: []
