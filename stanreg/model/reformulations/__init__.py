"""Other ways to write a model in Stan that give the same posterior sooner. One file each."""
