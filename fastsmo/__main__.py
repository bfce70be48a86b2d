import sys

from fastsmo.cli import main

sys.exit(main())
