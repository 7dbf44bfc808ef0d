"""Rebuild a sweep folder's tables, plots and HTML page from its finished runs. It needs no data set."""

import sys
from collections.abc import Sequence
from pathlib import Path

from jsonargparse import Namespace

from experiments.command import Outcome, run_verb, verb_parser
from experiments.config import Flat


def report(arguments: Namespace, _flags: Flat) -> Outcome:
    from experiments.reports.building import build_report

    built = build_report(Path(arguments.folder), arguments.split, arguments.grid or ())
    tables = {table.name: table.records for table in built.tables}
    return Outcome({"report": str(built.page), "tables": tables}, built.describe(built.tables))


def main(argv: Sequence[str] | None = None) -> int:
    parser = verb_parser("experiments.report", __doc__)
    parser.usage = "%(prog)s DIR [options]"
    parser.add_argument("folder", metavar="DIR", help="A sweep's --output.")
    parser.add_argument(
        "--split",
        choices=["val", "test"],
        help="By default val, or test for folds, test species and the pig tables. The files get -val or -test.",
    )
    parser.add_argument("--grid", action="append", metavar="ROW", help="A row for the qualitative grid; repeatable.")
    return run_verb(parser, report, argv)


if __name__ == "__main__":
    sys.exit(main())
