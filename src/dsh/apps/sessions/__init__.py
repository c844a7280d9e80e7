"""`dsh sessions`: the library, from the command line."""
