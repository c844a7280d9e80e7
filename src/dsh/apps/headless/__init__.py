"""`dsh headless`: one task, for scripts and CI. It never waits for a person."""
