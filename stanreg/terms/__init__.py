"""Kinds of term, one file each, and the predictor that sums them."""
