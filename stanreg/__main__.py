"""`python -m stanreg`."""

import sys

from stanreg.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
