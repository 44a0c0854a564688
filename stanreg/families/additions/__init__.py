"""Additions to the response, such as weights and censoring, and what they do to any family."""
