"""`dsh demo`: a scripted model drives the real tools through a small failing project."""
