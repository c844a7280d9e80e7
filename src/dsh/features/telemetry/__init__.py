"""Turns, steps and calls as OpenTelemetry spans, for the user's own collector. Off by default."""
