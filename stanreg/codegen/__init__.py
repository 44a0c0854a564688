"""Rendering Stan from the templates."""
