"""Judging a bash script before it runs.

1. `reading` walks the parse tree, and lists each command and redirection. On the way, `state` follows variables and
   `cd`, `words` works out arguments, and `wrappers` looks into programs such as `xargs` that run others.
2. `judge` holds each command to the user's rules, and to `dangers`, the commands that destroy things.
3. Where the danger depends on a path, `targets` finds the files, and `disposable` says whether they can go.
"""
