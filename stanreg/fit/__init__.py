"""The public classes, `Model` and `Fit`."""
