"""Means over the population of groups: group effects integrated over their fitted distribution, draw by draw."""
