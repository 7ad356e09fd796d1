import sys

from adtransform.cli import main

sys.exit(main())
