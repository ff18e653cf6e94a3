"""Lebesgue constants and verdicts."""
