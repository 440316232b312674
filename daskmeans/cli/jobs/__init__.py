"""The work behind each command, as functions from settings to a summary."""
