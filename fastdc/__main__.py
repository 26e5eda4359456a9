import sys

from fastdc.cli import main

sys.exit(main())
