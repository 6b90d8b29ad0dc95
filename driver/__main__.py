"""`python -m xcc.driver` is the `xcc` command."""

import sys

from xcc.driver.main import main

sys.exit(main())
