"""A quick normal approximation to a multilevel posterior.

It only tunes the sampler's coordinates and finds starts: an error here costs time, and never changes the posterior.
"""
