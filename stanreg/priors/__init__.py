"""Priors: how they are written, and which parameters they reach."""
