"""Reductions for a table of views, exact or on landmarks."""
