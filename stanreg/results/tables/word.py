"""A table as a Word document, with a journal's few rules."""

from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from stanreg.core.extras import require
from stanreg.storage.atomic import replacing

#: In points: the font's size and its least, the room beside a cell's text, and the page's margins.
_FONT = 10
_SMALLEST_FONT = 6
_PADDING = 12
_MARGIN = 72
#: A letter's width, as a share of the font's size.
_LETTER = 0.48
#: The most letters in a line of a term, and the fewest that a column has room for.
_LONGEST_TERM = 30
_NARROWEST_COLUMN = 8


def _rule(docx: Any, cells: Any, side: str) -> None:
    spaces = docx.oxml.ns.nsdecls("w")
    for cell in cells:
        border = f'<w:tcBorders {spaces}><w:{side} w:val="single" w:sz="6" w:color="000000"/></w:tcBorders>'
        cell._tc.get_or_add_tcPr().append(docx.oxml.parse_xml(border))


def _fit_page(docx: Any, document: Any, cells: pd.DataFrame) -> list[float]:
    """Turn the page and shrink the font as the table needs, and give each column's width in points."""
    letters = [min(_LONGEST_TERM, max(map(len, cells.index))) + 2]
    letters += [max(_NARROWEST_COLUMN, *map(len, column)) for column in cells.to_numpy().T]
    page = document.sections[0]
    style = document.styles["Normal"]
    points = docx.shared.Pt
    page.left_margin = page.right_margin = points(_MARGIN)

    def largest_font() -> float:
        return (page.page_width.pt - 2 * _MARGIN - _PADDING * len(letters)) / (_LETTER * sum(letters))

    if largest_font() < _FONT - 1:
        page.orientation = docx.enum.section.WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    size = max(_SMALLEST_FONT, min(_FONT, int(largest_font())))
    style.font.name = "Times New Roman"
    style.font.size = points(size)
    style.paragraph_format.space_after = points(1)
    style.paragraph_format.line_spacing = 1
    return [_PADDING + _LETTER * size * count for count in letters]


def write_docx(cells: pd.DataFrame, facts: int, note: str, path: Path) -> None:
    """Write a table of text, whose last rows are `facts`, and its note."""
    docx = require("docx", "docx", "A Word table")
    document = docx.Document()
    depth = cells.columns.nlevels
    document.core_properties.author = document.core_properties.comments = ""
    table = document.add_table(0, cells.shape[1] + 1)
    table.autofit = False
    for column, width in zip(table.columns, _fit_page(docx, document, cells), strict=True):
        column.width = docx.shared.Pt(width)
    headings = [["", *cells.columns.get_level_values(level)] for level in range(depth)]
    rows = [table.add_row().cells for _ in range(depth + len(cells))]
    start = 1
    for _, same in groupby(headings[0][1:]):
        end = start + len(list(same))
        rows[0][start].merge(rows[0][end - 1])
        headings[0][start + 1 : end] = [""] * (end - start - 1)
        start = end
    for row, texts in zip(rows, [*headings, *cells.itertuples(name=None)], strict=True):
        for k, (cell, text) in enumerate(zip(row, texts, strict=True)):
            if text:
                (paragraph,) = cell.paragraphs
                paragraph.add_run(text)
                paragraph.alignment = docx.enum.text.WD_ALIGN_PARAGRAPH.CENTER if k else None
                # An estimate stays on the page of its interval.
                paragraph.paragraph_format.keep_with_next = bool(texts[0])
    for row in table.rows[:depth]:
        row._tr.get_or_add_trPr().append(docx.oxml.OxmlElement("w:tblHeader"))
    for place, side in dict.fromkeys([(0, "top"), (depth, "top"), (-facts - 1, "bottom"), (-1, "bottom")]):
        _rule(docx, rows[place], side)
    document.add_paragraph(note).paragraph_format.space_before = docx.shared.Pt(4)
    with replacing(path) as file:
        document.save(file)
