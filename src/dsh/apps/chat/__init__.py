"""`dsh`: the terminal chat. It draws inline, and leaves what is finished to the terminal's own scrollback.

Input goes from a `Terminal` (`screen`, or else `dumb`) to `conversation`, which gives it to the agent. The session's
events come back through `view`, which draws them with `items` and `ink`. `asking` puts questions to the user.
"""
