"""The command's arguments."""

import argparse
import ast
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from fastdc import __version__

DATA_HELP = (
    "CSV/TSV, .xlsx, .jsonl, Parquet (or a folder), .arrow, .npy, .npz, .mtx, .h5ad, a 10x folder or .h5, "
    "or a folder of pictures"
)
OUTPUT_HELP = "where to write each row's cluster: .csv, .tsv, .csv.gz, .xlsx, .parquet or .h5ad"
SUMMARY_HELP = "write a table with each cluster's name, size, stability and marks"
EXAMPLES = """examples:
  fastdc demo
  fastdc fit customers.csv -k auto -o labels.csv --model model.safetensors --report report.html
  fastdc fit tickets.csv --text body -o labels.csv --summary topics.csv
  fastdc rename model.safetensors 0=refunds --model renamed.safetensors
  fastdc predict model.safetensors next_month.csv -o next_labels.csv"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastdc: error: {message} (see {self.prog} --help)\n")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="fastdc",
        description="Cluster the rows of a file, or the nodes of a graph.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"fastdc {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary, add_arguments in (
        ("demo", "cluster scikit-learn's digits, and print the scores and the time", _add_demo),
        ("fit", "find clusters in a file", _add_fit),
        ("predict", "assign new rows to a saved model's clusters", _add_predict),
        ("merge", "make one cluster of several in a saved model", _add_merge),
        ("split", "divide one of a saved model's clusters", _add_split),
        ("rename", "give names to a saved model's clusters", _add_rename),
    ):
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        add_arguments(command)
        command.add_argument("-q", "--quiet", action="store_true", help="print only results and problems")
    args = parser.parse_args(argv)
    if args.command == "fit":
        _check_fit(commands.choices["fit"], args)
    return args


def _add_demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=_seed, default=0, metavar="N", help="the random seed (default: 0)")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write a report")


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, nargs="?", metavar="DATA", help=DATA_HELP)
    add("-k", "--clusters", type=_clusters, default="auto", metavar="K", help="a number, or auto (default)")
    add("-o", "--output", type=Path, metavar="FILE", help=OUTPUT_HELP)
    add("--model", type=Path, metavar="FILE", help="save the model, for `fastdc predict`")
    add("--report", type=Path, metavar="FILE.html", help="write a page that describes the clusters")
    add("--summary", type=Path, metavar="FILE", help=SUMMARY_HELP)
    add("--previous", type=Path, metavar="MODEL", help="keep this model's clusters, numbers and names")
    add("--edges", type=Path, metavar="FILE", help="a graph on the rows: source, target and optional weight")
    add("--seed", type=_seed, default=0, metavar="N", help="the random seed (default: 0)")

    add = _add_columns(parser).add_argument
    add("--seeds", metavar="COLUMN", help="a known class for a few rows, and empty for the rest")
    add("--columns", help="cluster on exactly these", nargs="+", **_NAMES)
    add("--one-hot", help="encode these text columns; alone, all with few categories", nargs="*", **_NAMES)
    add("--missing", nargs="?", const="mean", choices=["error", "mean"], help="fill gaps with column means")
    _add_reading(parser)

    add = parser.add_argument_group("the model").add_argument
    methods = ["mdec", "idec", "dec", "egae"]
    add("--method", type=str.lower, choices=methods, help="default: mdec, or egae with --edges")
    add("--preset", type=str.lower, choices=["fast", "thorough", "paper"], help="default: the method's own")
    add("--scale", help="how to scale the columns (default: counts for single-cell counts, else automatic)")
    add("--encoder", metavar="NAME", help="for texts or pictures: tfidf, a Hugging Face model or its folder")
    add("--noise", action="store_true", help="give the cluster -1 to rows that belong nowhere")
    add("--device", help="cpu, cuda or auto")
    add("--threads", type=_positive, metavar="N", help="default: all cores")
    add(
        "--checkpoint", type=Path, metavar="FILE", help="keep progress here; the same command resumes from it"
    )
    add("--set", type=_setting, action="append", metavar="NAME=VALUE", help="any parameter of the estimator")


def _add_predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _add_saved_model(parser)
    add("data", type=Path, metavar="DATA", help=DATA_HELP)
    add("-o", "--output", type=Path, metavar="FILE", required=True, help=OUTPUT_HELP)
    add("--edges", type=Path, metavar="FILE", help="the new rows' graph, for a model fitted with one")
    _add_columns(parser).add_argument("--batch-name", metavar="NAME", help="one batch for all the rows")
    _add_reading(parser)


def _add_merge(parser: argparse.ArgumentParser) -> None:
    _add_edit(parser)
    parser.add_argument("numbers", type=int, nargs="+", metavar="CLUSTER", help="two or more numbers")


def _add_rename(parser: argparse.ArgumentParser) -> None:
    _add_edit(parser)
    parser.add_argument("names", type=_naming, nargs="+", metavar="CLUSTER=NAME", help="such as 0=refunds")
    parser.add_argument("--level", type=int, metavar="N", help="default: the level of the column `cluster`")


def _add_split(parser: argparse.ArgumentParser) -> None:
    _add_edit(parser)
    add = parser.add_argument
    add(
        "data",
        type=Path,
        metavar="DATA",
        help="rows of which enough lie in the cluster, such as those of the fit",
    )
    add("cluster", type=int, metavar="CLUSTER", help="its number")
    add(
        "-k",
        "--clusters",
        type=_clusters,
        default=2,
        metavar="K",
        help="how many parts: a number (2), or auto",
    )
    add("-o", "--output", type=Path, metavar="FILE", help=OUTPUT_HELP)
    add("--edges", type=Path, metavar="FILE", help="the rows' graph, for a model fitted with one")
    _add_columns(parser).add_argument("--batch-name", metavar="NAME", help="one batch for all the rows")
    _add_reading(parser)


def _add_saved_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("saved", type=Path, metavar="MODEL", help="a file from `fastdc fit --model`")


def _add_edit(parser: argparse.ArgumentParser) -> None:
    _add_saved_model(parser)
    parser.add_argument(
        "--model", type=Path, metavar="FILE", required=True, help="where to save the new model"
    )
    parser.add_argument("--summary", type=Path, metavar="FILE", help=SUMMARY_HELP)


_NAMES: dict[str, Any] = {"action": "extend", "metavar": "COLUMN"}


def _add_columns(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("columns")
    add = group.add_argument
    add("--id", metavar="COLUMN", help="the rows' ids (default: found from names and values)")
    add("--labels", metavar="COLUMN", help="known classes: scored against, never clustered on")
    add("--text", metavar="COLUMN", help="cluster on the meaning of this column's texts alone")
    add("--batch", metavar="COLUMN", help="each row's batch, whose effect is removed")
    add("--ignore", help="carry these to the output without clustering on them", nargs="+", **_NAMES)
    add("--transpose", action="store_true", help="the file has one column, not one row, for each item")
    add("--layer", metavar="KEY", help=".h5ad: read this layer in place of X")
    add("--use-rep", metavar="KEY", help=".h5ad: read this entry of obsm in place of X")
    return group


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("CSV files and workbooks, where the guess is wrong").add_argument
    add("--separator", type=_separator, metavar="CHAR", help="such as ';' or tab")
    add("--decimal", choices=[".", ","], metavar="CHAR", help="'.' or ','")
    add("--header", choices=["yes", "no"], help="whether a row of names comes before the data")
    add("--quote", choices=["double", "none"], help="whether double quotes enclose cells, or are plain text")
    add("--encoding", type=_encoding, default="utf-8", metavar="NAME", help="any of Python's, such as cp1252")
    add("--sheet", metavar="NAME", help="a workbook's sheet (default: the first that is not empty)")

    add = parser.add_argument_group("edge lists, where the guess is wrong").add_argument
    add("--edge-columns", help="the source, the target and optionally the weight", nargs="+", **_NAMES)
    add("--edge-header", choices=["yes", "no"], help="as --header, for the edges")
    add("--bipartite", choices=["yes", "no"], help="whether sources and targets are two kinds of node")


def _check_fit(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    if args.data is None and args.edges is None:
        parser.error("give a DATA file, before any option that takes several columns")
    if not (args.output or args.model or args.report or args.summary):
        parser.error("nothing would be written: give -o, --model, --report or --summary")
    if args.edges and args.method not in (None, "egae"):
        parser.error(f"--edges needs --method egae, not {args.method}")
    if args.batch and (args.edges or args.method == "egae"):
        parser.error("--batch works on rows without a graph")
    chosen = args.id, args.labels, args.columns, args.ignore, args.transpose, args.text, args.seeds
    if args.data is None and any(chosen):
        parser.error("options that choose columns need a DATA file")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, got {text!r}")
    return int(text)


def _clusters(text: str) -> int | str:
    return "auto" if text.lower() == "auto" else _positive(text)


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"expected a whole number from 0 to {2**32 - 1}, got {text!r}")
    return int(text)


def _separator(text: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(text.lower(), text)
    if len(separator) != 1:
        raise argparse.ArgumentTypeError(f"expected one character, tab or space, got {text!r}")
    return separator


def _encoding(text: str) -> str:
    try:
        "a".encode(text)  # unlike codecs.lookup, this refuses codecs that are not for text
    except (LookupError, UnicodeError):
        raise argparse.ArgumentTypeError(f"Python knows no text encoding named {text!r}") from None
    return text


def _naming(text: str) -> tuple[int, str]:
    number, _, name = text.partition("=")
    if not (number.isdecimal() and name.strip()):
        raise argparse.ArgumentTypeError(f"expected CLUSTER=NAME, such as 0=refunds, got {text!r}")
    return int(number), name


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value
