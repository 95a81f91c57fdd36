"""The `discrim` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from .. import __version__


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="discrim", description="Discriminant analysis.")
    parser.add_argument("--version", action="version", version=f"discrim {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    demo = commands.add_parser("demo", help="fit the Bordeaux vintages, then score many customers")
    demo.add_argument(
        "--rows", type=int, default=5_000_000, help="customers to simulate (default: 5,000,000)"
    )
    demo.add_argument(
        "--report", type=Path, default="bordeaux.html", help="where to write the Bordeaux report"
    )
    options = parser.parse_args(arguments)
    if not 1000 <= options.rows <= 100_000_000:
        parser.error("--rows must be from 1,000 to 100,000,000")

    from .demo import bordeaux, mail_order  # not before, so that --help answers at once

    try:
        bordeaux(options.report)
    except OSError as error:
        parser.error(f"cannot write {options.report}: {error.strerror}")
    mail_order(options.rows)
