import sys

from fastsmo.cli import run

sys.exit(run())
