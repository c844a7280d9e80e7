"""Where actions happen: files, processes and shells."""
