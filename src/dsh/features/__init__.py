"""Capabilities that an agent can do without."""
