"""`ModelTable`, and its forms for LaTeX, HTML, Markdown and Word. In each, a label is only text."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from stanreg.core.arguments import PathLike, entry_points
from stanreg.results.tables.word import write_docx
from stanreg.storage.atomic import as_path

# pandas's own escapes miss what TeX prints as another sign, and the [ or * that a preceding \\ would swallow.
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}
    | {"−": "$-$", "≤": r"$\leq$", "≥": r"$\geq$"}
)
_RULE = "1px solid currentColor"


def _one_line(text: str) -> str:
    """Without line breaks and control characters, which would end a row or spoil a Word file."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+", " ", text)


def _latex(text: str) -> str:
    # TeX would join two hyphens into a dash.
    return re.sub(r"-(?=-)", "-{}", text.translate(_LATEX))


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|$~^@])", r"\\\1", html.escape(text, quote=False))


@entry_points
@dataclass(frozen=True, eq=False, repr=False)
class ModelTable:
    """Models side by side, as `model_table` returns them. It prints, and a notebook shows it.

    Attributes:
        data: The cells as text, such as `0.52 [0.10, 0.94]`. A row a term, and a column a model, or a model and
            category.
        estimates: The numbers: `model`, `category`, `term`, `variable`, `estimate`, `conf_low`, `conf_high`, and
            `ratio`, which says what an exponentiated coefficient is, such as "odds ratio".
        note: The line under the table, which says what the numbers are.
    """

    data: pd.DataFrame
    estimates: pd.DataFrame
    note: str
    #: How many of the last rows are facts, such as the number of observations.
    _facts: int

    def __repr__(self) -> str:
        return f"{self.data.to_string()}\n\n{self.note}"

    def _repr_html_(self) -> str:
        return self.to_html()

    def _stacked(self, escape: Callable[[str], str] = str) -> pd.DataFrame:
        """The cells with each interval in a row of its own, and with true minus signs."""

        def safe(text: str) -> str:
            return escape(_one_line(text))

        terms = []
        rows = []
        for k, (term, *cells) in enumerate(self.data.itertuples(name=None)):
            lines = [cells]
            if k < len(self.data) - self._facts:
                lines = [[cell.partition(" ")[side] for cell in cells] for side in (0, 2)]
                # A reference level has no interval.
                lines = lines[: 1 + any(lines[1])]
            terms += [safe(term), ""][: len(lines)]
            rows += [[escape(cell.replace("-", "−")) for cell in line] for line in lines]
        columns = self.data.rename(columns=safe).columns
        return pd.DataFrame(rows, terms, columns.set_names([None] * columns.nlevels))

    def to_latex(self) -> str:
        """The table for LaTeX, which needs `\\usepackage{booktabs}`.

        Returns:
            A `tabular`, to put in a `table` with your caption.

        Examples:
            >>> text = stanreg.model_table(fit).to_latex()
        """
        cells = self._stacked(_latex)
        width = cells.shape[1]
        text = cells.style.to_latex(column_format="l" + "c" * width, hrules=True, multicol_align="c")
        *lines, bottom, end = text.splitlines()
        if self._facts:
            lines.insert(len(lines) - self._facts, r"\midrule")
        # A box without width lets the note run on under the table, without widening its last column.
        note = rf"\rlap{{\parbox[t]{{{min(36, 8 + 6 * width)}em}}{{\footnotesize\raggedright "
        note += _latex(_one_line(self.note)) + "}}"
        return "\n".join([*lines, bottom, rf"\multicolumn{{{width + 1}}}{{l}}{{{note}}} \\", end, ""])

    def to_html(self) -> str:
        """The table for a web page.

        Returns:
            A `<table>` with its style.

        Examples:
            >>> text = stanreg.model_table(fit).to_html()
        """
        cells = self._stacked(html.escape)
        rules = {
            "": f"border-collapse: collapse; border-top: {_RULE}; border-bottom: {_RULE}",
            "th, td": "padding: .1em .7em; text-align: center; font-weight: 400; white-space: nowrap",
            "tbody th": "text-align: left",
            f"tbody tr:first-child, tbody tr:nth-last-child({self._facts})": f"border-top: {_RULE}",
            "caption": "caption-side: bottom; text-align: left; font-size: .85em; padding-top: .3em",
        }
        styles: Any = [{"selector": selector, "props": props} for selector, props in rules.items()]
        styler = cells.style.set_uuid(f"stanreg{self._facts}").set_table_styles(styles)
        styler.set_caption(html.escape(self.note))
        # These classes keep a notebook's MathJax from reading a label's dollar signs.
        return styler.to_html(table_attributes='class="tex2jax_ignore mathjax_ignore"')

    def to_markdown(self) -> str:
        """The table for Markdown, which has one row of headings.

        Returns:
            A pipe table, and the note.

        Examples:
            >>> text = stanreg.model_table(fit).to_markdown()
        """
        cells = self._stacked(_markdown)
        if cells.columns.nlevels > 1:
            cells.columns = [": ".join(filter(None, pair)) for pair in cells.columns]
        table = cells.to_markdown(disable_numparse=True, colalign=["left", *["center"] * cells.shape[1]])
        return f"{table}\n\n{_markdown(_one_line(self.note))}\n"

    def to_docx(self, path: PathLike) -> Path:
        """Write the table as a Word document. This needs `pip install 'stanreg[docx]'`.

        Args:
            path: The file. Its folder is created, and an older file is replaced only by a whole new one.

        Returns:
            The path.

        Examples:
            >>> path = stanreg.model_table(fit).to_docx("models.docx")
        """
        write_docx(self._stacked(), self._facts, _one_line(self.note), target := as_path(path, "path"))
        return target
