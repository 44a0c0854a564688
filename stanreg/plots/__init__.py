"""Figures of a fit, in one style."""
