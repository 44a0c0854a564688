"""Running Stan on a checked model: sampling, refits and cross-validation."""
