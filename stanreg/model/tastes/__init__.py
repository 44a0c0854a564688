"""Utilities that are not sums: tastes of known sign, willingness-to-pay space, and a scale that varies."""
