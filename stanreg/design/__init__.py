"""Columns from data: tables, levels, transforms, contrasts and design matrices."""
