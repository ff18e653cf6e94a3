"""Where tasks run, and how they get there."""
