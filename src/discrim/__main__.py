"""`python -m discrim`."""

from .cli import main

raise SystemExit(main())
