"""dsh-py: a coding agent in which everything is a plugin."""
