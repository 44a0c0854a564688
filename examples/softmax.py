"""Softmax regression of four categories on two predictors, on simulated data."""

from datasets import sampler_options, softmax_data

from stanreg import brm

fit = brm("Y ~ X1 + X2", softmax_data(), family="categorical", **sampler_options(__doc__))
print(fit)
