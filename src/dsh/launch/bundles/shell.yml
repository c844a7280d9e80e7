# Processes, the sandbox and the shell.
patch: []
