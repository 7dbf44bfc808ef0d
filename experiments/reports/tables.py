"""A table, and its text as Markdown, CSV and LaTeX. Names that users chose stay plain text in each."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

from experiments.reports.text import aligned, no_formula, number

TICK = "✓"
LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "Δ": r"$\Delta$",
        TICK: r"$\surd$",
    }
)


@dataclass(frozen=True)
class Table:
    """Its cells for people, and its records for programs.

    Attributes:
        sweep: The name of the sweep that it is from.
        whole: Whether all its runs are finished.
        bold: The indices of the rows that win.
        images: Its plot and pictures, as PNG bytes by file name.
    """

    name: str
    sweep: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    records: list[dict[str, Any]]
    whole: bool
    bold: set[int] = field(default_factory=set)
    images: dict[str, bytes] = field(default_factory=dict)

    def text(self) -> str:
        rows = [[name + " *" * (index in self.bold), *cells] for index, (name, *cells) in enumerate(self.rows)]
        return "\n".join([self.caption, aligned([self.header, *rows]), *self.notes])

    def markdown(self) -> str:
        header, *rows = self._styled(_markdown, "**{}**")
        lines = [f"| {' | '.join(row)} |" for row in (header, [":--", *["--:"] * (len(header) - 1)], *rows)]
        return "\n\n".join([_markdown(self.caption), "\n".join(lines), *map(_markdown, self.notes)]) + "\n"

    def latex(self) -> str:
        header, *rows = (" & ".join(row) + r" \\" for row in self._styled(_latex, r"\textbf{{{}}}"))
        lines = [
            r"% Needs \usepackage{booktabs,adjustbox}.",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(' '.join([self.caption, *self.notes]))}}}",
            r"\begin{adjustbox}{max width=\linewidth}",
            rf"\begin{{tabular}}{{l{'c' * (len(self.header) - 1)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            *(r"\end{tabular}", r"\end{adjustbox}", r"\end{table}"),
        ]
        return "\n".join(lines) + "\n"

    def csv(self) -> str:
        text = io.StringIO()
        lines = [self.records[0], *(record.values() for record in self.records)]
        csv.writer(text).writerows(map(no_formula, line) for line in lines)
        return text.getvalue()

    def _styled(self, escape: Any, bold: str) -> list[list[str]]:
        return [
            [bold.format(escape(cell)) if cell and index in self.bold else escape(cell) for cell in row]
            for index, row in enumerate([self.header, *self.rows], start=-1)
        ]


def spread(scores: Sequence[float]) -> str:
    """A cell with the mean over the seeds and, for several, the standard deviation."""
    if not scores:
        return "-"
    return f"{fmean(scores):.1f} ± {stdev(scores):.1f}" if scores[1:] else number(scores[0])


def spread_record(name: str, scores: Sequence[float]) -> dict[str, float | None]:
    return {name: fmean(scores) if scores else None, f"{name}_sd": stdev(scores) if scores[1:] else None}


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return re.sub(r"\b([LTP])\\_([SQpq])\b", r"$\1_\2$", " ".join(text.split()).translate(LATEX))
