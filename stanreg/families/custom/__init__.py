"""Families whose density the user writes in Stan."""
