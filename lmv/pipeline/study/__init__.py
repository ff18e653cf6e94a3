"""The study file: its schema, its sweep and the settings that they make."""
