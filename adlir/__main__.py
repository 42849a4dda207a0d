import sys

from adlir.cli import main

sys.exit(main())
