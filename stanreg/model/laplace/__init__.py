"""The nested Laplace approximation to a multilevel posterior, in NumPy.

It finds and weighs the modes, and tunes the sampler's coordinates to each. The draws are those of exact NUTS
whatever it says. The manual's page of methods has the equations.
"""
