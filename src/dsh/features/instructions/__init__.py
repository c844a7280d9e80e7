"""Instruction files: what the user and a repository tell every agent, in `AGENTS.md` and its kin."""
