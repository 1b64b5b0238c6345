"""Rows of an Excel workbook, with each cell as its author meant it."""

import datetime
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

from stepmine.problems.columns import listed
from stepmine.problems.headers import (
    HEADER_WITHIN_ROWS,
    Header,
    TableRecord,
    first_row_header,
    known_header,
)
from stepmine.problems.rows import Row, UnreadableFile
from stepmine.problems.table_rows import rows_under

MAX_UNPACKED_BYTES = 200_000_000
MAX_CELLS = 20_000_000
"""Of one sheet. An empty row counts as one, and so does an empty cell to the left of another."""
_SCRIPTS = {"superscript": "^", "subscript": "_"}


@dataclass(frozen=True)
class Sheet:
    place: str
    header: Header
    rows: Iterator[Row]
    warnings: tuple[str, ...]


@contextmanager
def open_sheet(
    path: Path, name: str | None, expected: Collection[str], columns: Sequence[str]
) -> Iterator[Sheet]:
    """The named sheet, or else the only one with problems. Raises `UnreadableFile`."""
    import openpyxl  # It takes a tenth of a second.

    with path.open("rb") as file:
        with _library_faults():
            has_pictures = _check_archive(zipfile.ZipFile(file))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, rich_text=True)
        with closing(book):
            heads = {
                sheet.title: list(islice(_records(sheet), HEADER_WITHIN_ROWS))
                for sheet in book.worksheets
                if sheet.title == name or (not name and sheet.sheet_state == "visible")
            }
            if name and not heads:
                raise UnreadableFile(
                    f"it has no such sheet. Its sheets are {listed(book.sheetnames)}."
                )
            title, header = _only_table(heads, expected, columns)
            others = len(book.worksheets) - 1
            place = f"sheet `{title}`" + f", 1 of {others + 1}" * bool(others)
            warning = (
                "The workbook has pictures, which are not read. Remove the rows that need one."
            )
            rows = rows_under(header, _records(book[title]))
            yield Sheet(place, header, rows, (warning,) * has_pictures)


def _check_archive(archive: zipfile.ZipFile) -> bool:
    """Refuse what is no workbook, or too large a one. Returns whether it has pictures."""
    names = archive.namelist()
    if "xl/workbook.xml" not in names:
        raise UnreadableFile(
            "it is a ZIP archive, and no .xlsx workbook. Unpack it, or save it as .xlsx or CSV."
        )
    # `zipfile` reads no more of a member than the size that it declares.
    members = [each for each in archive.infolist() if not each.filename.startswith("xl/media/")]
    if sum(each.file_size for each in members) > MAX_UNPACKED_BYTES:
        raise UnreadableFile(
            f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. Save it as CSV."
        )
    return len(members) < len(names)


def _only_table(
    heads: dict[str, list[TableRecord]], expected: Collection[str], columns: Sequence[str]
) -> tuple[str, Header]:
    filled = [title for title, head in heads.items() if any(raw for _, raw, _ in head)]
    known = {title: known_header({"": heads[title]}, expected) for title in filled if not columns}
    titles = [title for title in known if known[title]] or filled
    if not titles:
        raise UnreadableFile("it is empty. Check that it was saved or downloaded whole.")
    if len(titles) > 1:
        raise UnreadableFile(
            f"several sheets could hold the problems ({listed(titles)}). "
            "Import them one at a time, with --sheet."
        )
    return titles[0], known.get(titles[0]) or first_row_header(heads[titles[0]], "", columns)


def _records(sheet: Any) -> Iterator[TableRecord]:
    sheet.reset_dimensions()  # Some writers state too few rows, and others a million.
    rows, number, seen = sheet.iter_rows(), 0, 0
    while True:
        with _library_faults():
            batch = list(islice(rows, HEADER_WITHIN_ROWS))
            texts = [["" if cell.value is None else _text(cell) for cell in row] for row in batch]
        if not batch:
            return
        if (seen := seen + sum(len(row) or 1 for row in batch)) > MAX_CELLS:
            raise UnreadableFile(
                f"its sheet spans more than the limit of {MAX_CELLS:,} cells. Save it as CSV."
            )
        for cells in texts:
            number += 1
            yield number, "\t".join(cells).rstrip("\t"), cells


@contextmanager
def _library_faults() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles that it does not keep.
            yield
    except UnreadableFile:
        raise
    except Exception as error:  # Damage comes as any error of `zipfile`, of XML or of a look-up.
        raise UnreadableFile(
            f"it is a damaged workbook or ZIP archive ({error}). Save it as CSV, or as .xlsx again."
        ) from error


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, list):
        return "".join(map(_run_text, value))
    # A typed `1/2` or `3:4` becomes a date or a time. These forms mark it as a doubtful gold.
    if isinstance(value, datetime.date):
        return value.isoformat()[:19].removesuffix("T00:00:00")
    if isinstance(value, datetime.time):
        return f"T{value:%H:%M:%S}"
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(round(value.total_seconds())), 60)
        return f"T{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _number_text(value, cell.number_format or "")
    return str(value)


def _number_text(value: float, shown_as: str) -> str:
    """Excel keeps 15 digits. It stores a typed `25%` as 0.25, and `1/3` as 0.333333333333333."""
    if abs(value) >= 1e15:
        return f"{value:.5E}"  # Its last digits are lost, and this form is known as shortened.
    if "%" in shown_as and not any(quote in shown_as for quote in ('"%', "\\%")):
        return f"{100 * value:.15g}%"
    fraction = Fraction(value).limit_denominator(1000) if "?/" in shown_as else None
    is_exact = fraction is not None and abs(fraction - value) < 1e-12
    return str(fraction) if is_exact else f"{value:.15g}"


def _run_text(run: Any) -> str:
    """A raised `2` after `x` is a power."""
    script = None if isinstance(run, str) else _SCRIPTS.get(run.font.vertAlign)
    return f"{script}{{{run}}}" if script else str(run)
