"""Checks that each kind of reported interval covers what a user would take it to be about."""
