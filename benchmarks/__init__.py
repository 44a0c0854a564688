"""Measurements of stanreg beside its peers. `make bench` runs them all."""
