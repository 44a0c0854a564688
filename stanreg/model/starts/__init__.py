"""Where the search for modes starts, and when one mode is a theorem."""
