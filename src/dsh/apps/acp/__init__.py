"""`dsh --profile acp`: the Agent Client Protocol, for editors."""
