"""Errors, links, parameters and draws: what every other layer shares."""
