"""Response distributions: one file a family, or a few close relatives."""
