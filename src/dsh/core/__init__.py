"""What every agent needs: the log, models, prompts, tools and the loop."""
