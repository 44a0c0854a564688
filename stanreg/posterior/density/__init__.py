"""The joint density of the data and the public parameters, whatever program Stan sampled."""
