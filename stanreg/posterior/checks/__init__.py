"""Residuals, and tests of whether a model is adequate."""
