"""From settings to a journal of finished solves."""
