"""`python -m distsparse` is the `distsparse` command."""

import sys

from distsparse.cli.app import run

if __name__ == "__main__":
    sys.exit(run())
