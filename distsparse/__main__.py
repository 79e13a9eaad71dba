"""`python -m distsparse` is the `distsparse` command."""

import sys

from distsparse.cli.app import main

if __name__ == "__main__":
    sys.exit(main())
