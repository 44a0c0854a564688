"""A script that compiles a program with cmdstanpy: `compile_script.py PROGRAM MAKEFILE LEVEL`.

It has a process of its own because cmdstanpy changes the working directory and cannot stop make.
LEVEL is stanc's level of optimisation, `O0` or `O1`.
"""

import sys

import cmdstanpy

if __name__ == "__main__":
    program, makefile, level = sys.argv[1:]
    # cmdstanpy hands each of these to make as `name=value`.
    make_arguments = {"--file": makefile, "--old-file": "src/cmdstan/main.d"}
    cmdstanpy.compile_stan_file(program, stanc_options={level: True}, cpp_options=make_arguments)
