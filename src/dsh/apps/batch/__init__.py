"""`dsh batch`: many tasks, each in its own copy of a project, here or on a Dask cluster."""
