"""Saved fits: the format, its migrations, and the `file=` cache."""
