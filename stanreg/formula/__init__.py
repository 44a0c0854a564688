"""R formula syntax: the tree, its parser, term algebra and elementwise functions."""
