"""Running programs in the stanli interpreter."""
