"""The public `Model` and `Fit`."""
