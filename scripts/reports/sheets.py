"""CSV that a spreadsheet opens right."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

type Cell = str | float | bool | None

# What a spreadsheet would run as a formula, or rewrite as a number or a date (007, 1e5, 3-4). It keeps 1003 as it is.
NOT_TEXT = re.compile(r"\s*[=+\-@]|[\t\r\n]|(?![1-9]\d{0,10}$)\d[\d.,:/eE+%-]*$")


def as_csv(rows: Iterable[Sequence[Cell]]) -> str:
    sheet = io.StringIO()
    csv.writer(sheet, quoting=csv.QUOTE_NONNUMERIC).writerows([_cell(value) for value in row] for row in rows)
    # Without the byte order mark, Excel reads UTF-8 as the local code page.
    return "\ufeff" + sheet.getvalue()


def _cell(value: Cell) -> Cell:
    if isinstance(value, str):
        return f"'{value}" if NOT_TEXT.match(value) else value
    return None if value is None else round(value, 4)
