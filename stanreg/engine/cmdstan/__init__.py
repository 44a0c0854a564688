"""CmdStan: installing it, compiling with it, and reading what it writes."""
