"""`dsh`: the terminal chat. It draws inline, and leaves what is finished to the terminal's own scrollback."""
