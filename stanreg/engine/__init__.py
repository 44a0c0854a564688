"""Running Stan programs: the toolchain, the compile cache, the chains and their warm-up."""
