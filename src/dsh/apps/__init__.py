"""Front ends and subcommands. They draw and forward, and own no agent logic."""
