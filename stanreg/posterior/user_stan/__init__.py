"""Running the user's own Stan functions after the fit."""
