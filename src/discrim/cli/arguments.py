"""The commands' options and their help. This loads nothing but the standard library."""

import argparse
import csv
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

from .. import __version__
from ..registry import rules
from ..runtime.terminal import printable

_FILE = "CSV, TSV, Parquet (or a folder of it), Excel, SPSS, SAS or Stata"
_CRITERIA = "wilks", "unexplained", "mahalanobis", "smallest_f", "rao", "loo_error"
_LINKAGES = "single", "complete", "average", "centroid", "ward", "divisive"

AddOption = Callable[..., object]  # the `add_argument` of a parser or of a group


def names(text: str) -> list[str]:
    """Names separated by commas. A name that has a comma is quoted, as in CSV."""
    cells = next(csv.reader([text], skipinitialspace=True))
    return [name.strip() for name in cells if name.strip()]


def _pairs(text: str) -> dict[str, float]:
    return {key.strip(): float(x) for key, _, x in (item.rpartition("=") for item in names(text))}


def priors(text: str) -> str | dict[str, float] | list[float] | None:
    if text in ("equal", "proportional"):
        return "equal" if text == "equal" else None
    return _pairs(text) if "=" in text else [float(x) for x in names(text)]


def costs(text: str) -> list[list[float]] | dict[tuple[str, str], float]:
    if "=" not in text:
        return [[float(x) for x in names(row)] for row in text.split(";")]
    pairs = ((key.split(":"), cost) for key, cost in _pairs(text).items())
    return {(true.strip(), assigned.strip()): cost for (true, assigned), cost in pairs}


def shrinkage(text: str) -> float | str:
    return text if text == "auto" else float(text)


def order(text: str) -> tuple[str, list[str]]:
    column, categories = text.split("=", 1)
    return column.strip(), names(categories)


def renames(text: str) -> list[tuple[str, str]]:
    """OLD=NEW pairs. An old name may contain "=", as in the result "p_<=50K"."""
    pairs = (item.rsplit("=", 1) for item in names(text))
    return [(old.strip(), new.strip()) for old, new in pairs]


def delimiter(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def _reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading FILE, if the defaults do not work").add_argument
    add("--encoding", help="of text that is not UTF-8: cp1252, cp1251, gb18030, utf-16, ...")
    add("--delimiter", type=delimiter, metavar="CHAR", help='such as ";" or tab')
    add("--decimal", choices=".,", metavar="MARK", help='"." or ","')
    add("--skip", type=int, metavar="ROWS", help="how many rows are above the header")
    add("--sheet", metavar="NAME", help="of a workbook (default: the first with a table)")
    add("--na", type=names, metavar="A,B", help='cells that mean "missing", such as "?,-99"')


def _columns(parser: argparse.ArgumentParser) -> AddOption:
    parser.add_argument("file", metavar="FILE", help=_FILE)
    add = parser.add_argument_group("columns").add_argument
    add("--variables", type=names, metavar="A,B", help="default: all the other numeric columns")
    add("--id", metavar="COLUMN", help="names the cases, and is not a variable")
    return add


def _method(parser: argparse.ArgumentParser) -> None:
    add = _columns(parser)
    add("--group", required=True, metavar="COLUMN", help="rows without one are not fitted")
    add("--weights", metavar="COLUMN", help="frequencies if whole, otherwise sampling weights")
    add("--categorical", type=names, default=(), metavar="A,B",
        help="to code as categories; auto stands for all the columns of text")  # fmt: skip
    add("--missing", choices=["drop", "fill"],
        help="leave out incomplete rows (the default), or fill their gaps")  # fmt: skip
    add("--ordered", type=order, action="append", default=[], metavar="COLUMN=LOW,HIGH",
        help="a column's categories in order; may be repeated")  # fmt: skip
    add("--nominal", choices=["indicators", "scores"],
        help="for unordered categories (default: indicators, if they fit)")  # fmt: skip

    add = parser.add_argument_group("the rule").add_argument
    add("--rule", choices=[*rules(), "auto"], default="linear",
        help="auto is quadratic if Box's M rejects (default: linear)")  # fmt: skip
    add("--priors", type=priors, help="equal, or A=0.3,B=0.7 (default: the groups' shares)")
    add("--costs", type=costs, help='TRUE:ASSIGNED=COST,... (other errors cost 1), or "0,1;5,0"')
    add("--shrinkage", type=shrinkage, help="0 to 1, or auto, which can fit any data")
    add("--robust", action="store_true", help="resist outliers (linear and quadratic rules)")
    add("--neighbors", type=int, metavar="K", help="for --rule neighbors (default: 5)")
    add("--kernel", choices=["normal", "uniform", "epanechnikov", "biweight", "triweight"])
    add("--radius", type=float, help="for --rule kernel (default: the best for normal groups)")
    metrics = "mahalanobis", "diagonal", "euclidean"
    add("--metric", choices=metrics, help="for neighbours or kernels")
    add("--transform", choices=["box_cox", "ranks"], help="applied to every numeric variable")
    add("--shift", type=float, help="added before Box-Cox, to make the values positive")
    add("--power-by", choices=["likelihood", "spread"], help="for Box-Cox (default: likelihood)")

    add = parser.add_argument_group("selection of variables").add_argument
    add("--stepwise", nargs="?", const="both", choices=["both", "forward", "backward"])
    add("--criterion", choices=_CRITERIA)
    add("--p-enter", type=float, metavar="P", help="default: 0.05")
    add("--p-remove", type=float, metavar="P", help="default: 0.10")
    add("--max-features", type=int, metavar="N", help="the most variables to select")
    _reading(parser)


def _output(add: AddOption, what: str) -> None:
    formats = ".csv, .tsv, .parquet or .xlsx"
    add("--output", metavar="OUT", help=f"{what}: {formats} (default: print CSV)")
    add("--verbatim", action="store_true",
        help="in CSV, do not put an apostrophe before text that looks like a formula")  # fmt: skip


def _ids(add: AddOption) -> None:
    add("--id", type=names, action="extend", default=[], metavar="A,B", help="columns to keep")


def _analyze(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", metavar="OUT", help="also write the report, with its plots")
    parser.add_argument("--json", metavar="OUT", help="also write every table, unrounded")
    _method(parser)


def _fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, metavar="OUT", help="where to save the rule")
    _method(parser)


def _score(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file that fit wrote")
    add("file", metavar="FILE", help=_FILE)
    _output(add, "the labels and posteriors")
    _ids(add)
    add("--scores", action="store_true", help="add the canonical scores")
    add("--typicality", action="store_true", help="add each group's typicality")
    add("--reasons", type=int, metavar="N", help="add the N leading reasons for each decision")
    add("--reasons-for", metavar="GROUP", help="for this group, in place of the assigned one")
    _reading(parser)


def _drift(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file that fit wrote")
    add("file", metavar="FILE", help=_FILE)
    add("--plot", metavar="OUT", help="also save the plot: .png, .svg or .pdf")
    _reading(parser)


def _export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file that fit wrote")
    add("--output", metavar="OUT", help="a .sql or .onnx file (default: print SQL)")
    add("--format", choices=["sql", "onnx"], help="default: by the output's extension")
    add("--table", default="customers", help="that the query reads (default: customers)")
    add("--schema", help="of that table")
    dialects = "duckdb", "postgresql", "sqlite", "mysql", "bigquery", "spark"
    add("--dialect", choices=dialects, help="default: one query for the first three")
    _ids(add)
    add_renames = partial(add, type=renames, action="extend", default=[], metavar="OLD=NEW")
    add_renames("--columns", help="the table's names for columns that the model calls OLD")
    add_renames("--results", help="other names for results, such as predicted=segment")
    add("--dtype", choices=["float32", "float64"], help="of the ONNX graph (default: as fitted)")


def _scorecard(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a linear rule for two groups, which fit wrote")
    add("--target", metavar="GROUP", help="the group that scores high (default: the second)")
    add("--points", type=float, help="the total at the odds of --odds (default: 600)")
    add("--odds", type=float, help="on the target, to 1 (default: 50)")
    add("--doubling", type=float, metavar="POINTS", help="that double the odds (default: 20)")


def _cluster(parser: argparse.ArgumentParser) -> None:
    _columns(parser)
    add = parser.add_argument
    _output(add, "each object's cluster")
    add("--html", metavar="OUT", help="also write a report, with the dendrogram")
    add("--model", metavar="OUT", help="also save a rule that assigns new cases to the clusters")
    add("--shrinkage", type=shrinkage, help="for that rule: 0 to 1, or auto")
    add = parser.add_argument_group("the tree").add_argument
    add("--of", choices=["cases", "variables"], default="cases", help="default: cases")
    add("--linkage", choices=_LINKAGES, default="average", help="default: average")
    metrics = "euclidean", "cityblock", "hamming", "mahalanobis", "correlation", "abs_correlation"
    add("--metric", choices=metrics, default="euclidean", help="default: euclidean")
    add("--standardize", action="store_true", help="give each variable mean 0 and variance 1")
    cut = parser.add_argument_group("the cut (default: at the largest jump)")
    add = cut.add_mutually_exclusive_group().add_argument
    add("--clusters", type=int, metavar="N", help="how many to leave")
    add("--height", type=float, help="the greatest distance at which to merge")
    _reading(parser)


def _demo(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--rows", type=int, default=5_000_000, help="customers to simulate (default: 5,000,000)")
    add("--report", default="bordeaux.html", help="where to write the Bordeaux report")


_COMMANDS = {
    "analyze": (_analyze, "print the whole study of a file",
                "wines.csv --group quality --html report.html"),
    "fit": (_fit, "fit a rule to a file, and save it",
            "train.csv --group bought --model rule.discrim"),
    "score": (_score, "classify each row of a file",
              "rule.discrim new.csv --id customer --output scored.csv"),
    "drift": (_drift, "compare a file with a rule's training data",
              "rule.discrim new.csv --plot drift.png"),
    "export": (_export, "write a saved rule as SQL or ONNX",
               "rule.discrim --table customers --id customer"),
    "scorecard": (_scorecard, "print a saved linear rule as points",
                  "rule.discrim --target good --points 600 --odds 50 --doubling 20"),
    "cluster": (_cluster, "find groups of cases or variables",
                "shops.csv --standardize --clusters 4 --output labels.csv --html report.html"),
    "demo": (_demo, "fit the Bordeaux vintages, then score many customers", "--rows 1000000"),
}  # fmt: skip

# Options that need another option to have a certain value. "" means any value.
_NEEDS = {
    "neighbors": ("rule", "neighbors"),
    "kernel": ("rule", "kernel"),
    "radius": ("rule", "kernel"),
    "reasons_for": ("reasons", ""),
    "shift": ("transform", "box_cox"),
    "power_by": ("transform", "box_cox"),
    **dict.fromkeys(["criterion", "p_enter", "p_remove", "max_features"], ("stepwise", "")),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))  # it may quote an argument


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser("discrim", description="Discriminant analysis.")
    parser.epilog = "See discrim COMMAND --help."
    parser.add_argument("--version", action="version", version=f"discrim {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (define, purpose, example) in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, allow_abbrev=False)
        command.description = f"{purpose.capitalize()}."
        command.epilog = f"Example: discrim {name} {example}"
        define(command)
    options = parser.parse_args(arguments)
    if getattr(options, "output", None) == "-":  # standard output, which is the default
        options.output = None
    if options.command == "demo" and not 1000 <= options.rows <= 100_000_000:
        parser.error("--rows must be from 1,000 to 100,000,000")
    for name, (other, value) in _NEEDS.items():
        if getattr(options, name, None) is not None:
            given = getattr(options, other)
            if not given or value not in ("", given):
                parser.error(f"--{name.replace('_', '-')} needs --{other} {value}".rstrip())
    if "rule" in options and options.metric and options.rule not in ("neighbors", "kernel"):
        parser.error("--metric needs --rule neighbors or --rule kernel")
    return options
