# Models and their keys.
patch: []
