"""`python -m jaxenv` is the `jaxenv` command."""

import sys

from jaxenv.cli.main import main

sys.exit(main())
