"""Random models whose sources of information disagree, each judged against a reference that needs no search."""
