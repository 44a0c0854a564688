"""Tables of models, for a paper."""
