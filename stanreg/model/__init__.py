"""The checked model: responses, predictors, priors and the tree of Stan fragments."""
