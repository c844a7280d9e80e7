"""What every agent needs. Each folder is one capability: the log, models, the prompt, tools, the loop and so on.

The modules beside the folders are not plugins. They are helpers for data, text and transport that any part may import.
"""
