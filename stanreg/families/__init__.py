"""Response distributions: what a family is, the built-in and custom ones, and additions to the response."""
