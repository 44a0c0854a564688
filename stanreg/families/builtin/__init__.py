"""The families that come with stanreg: one file a family, or a few close relatives."""
