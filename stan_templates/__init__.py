"""Jinja templates from which stanreg renders Stan programs."""
