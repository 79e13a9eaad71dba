"""The sheet that `review` writes and `labels` reads back, in a form that survives a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from typing import IO

import pandas as pd

from distsparse.io.names import FORMULA

# A table that has these columns is a sheet. Its labels are added to the input's own.
COLUMNS = ("sample", "label", "reason", "proposed")

_MONTH = (
    "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t?(o|em)ber|t)?"
)
_CONVERTED = (
    FORMULA + r"[\s\S]*",
    r"'[\s\S]*",  # So that a leading apostrophe in a table is always ours.
    "[.,($€£]?[0-9][-+0-9 .,:/%$€£()et]*(z|[ap]m)?",  # Such as 007, 1e5, 3/4 and 12:30.
    f"(?=.*[0-9])[-0-9 .,/]*{_MONTH}[-0-9 .,/:]*",  # Dates, and genes such as MARCH1.
    "true|false|#n/a|#[a-z0/]+[!?]",
)
# What a spreadsheet would run, or would save in another spelling. JavaScript can read it too.
FRAGILE = f"^(?!(0|-?[1-9][0-9]{{0,10}})$)({'|'.join(_CONVERTED)})$"
_FRAGILE = re.compile(FRAGILE, re.IGNORECASE | re.ASCII)

_WIDTHS = {"label": 26, "text": 90}  # In characters. The other columns fit their cells.
_WIDEST = 50
_PICTURE_ROW = 100  # Pixels.


def protected(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would not leave it as it is."""
    return f"'{text}" if _FRAGILE.match(text) else text


def restored(cell: str) -> str:
    """The reverse of `protected`."""
    return cell[1:] if cell.startswith("'") and _FRAGILE.match(cell[1:]) else cell


def write_csv(table: pd.DataFrame, file: IO[bytes]) -> None:
    text = io.StringIO()
    text.write(",".join(table.columns) + "\n")
    # All text is quoted, since the reader's spreadsheet may split on another delimiter.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(
        [protected(cell) if isinstance(cell, str) else cell for cell in row]
        for row in table.itertuples(index=False)
    )
    content = text.getvalue()
    # Excel takes a file for UTF-8 only if it begins with the mark.
    file.write(content.encode("ascii" if content.isascii() else "utf-8-sig", "replace"))


def write_workbook(
    table: pd.DataFrame, classes: Sequence[str], pictures: Sequence[bytes], file: IO[bytes]
) -> None:
    """The cells of `label` offer the `classes`, and take others too. `pictures` may be empty."""
    from xlsxwriter import Workbook

    with Workbook(file, {"in_memory": True}) as book:
        sheet, choices = book.add_worksheet("labels"), book.add_worksheet("choices")
        as_text = {"num_format": "@", "valign": "vcenter"}  # So that a typed 007 stays 007.
        looks = {
            "label": as_text | {"bg_color": "#fff8dc", "border": 1, "border_color": "#d9d2b0"},
            "text": as_text | {"text_wrap": True},
        }
        heading = book.add_format({"bold": True, "bottom": 1})
        for column, name in enumerate(table.columns):
            cells, is_numeric = table[name].tolist(), pd.api.types.is_numeric_dtype(table[name])
            look = book.add_format(
                {"valign": "vcenter"} if is_numeric else looks.get(name, as_text)
            )
            fitting = min(_WIDEST, 2 + max(len(str(cell)) for cell in [name, *cells]))
            sheet.set_column(column, column, _WIDTHS.get(name, fitting))
            sheet.write_string(0, column, name, heading)
            for row, cell in enumerate(cells, 1):
                if is_numeric:
                    sheet.write_number(row, column, cell, look)
                elif cell:
                    sheet.write_string(row, column, _for_workbook(cell), look)
                else:
                    sheet.write_blank(row, column, None, look)
        for row, picture in enumerate(pictures, 1):
            sheet.set_row_pixels(row, _PICTURE_ROW)
            placing = {"image_data": io.BytesIO(picture), "x_offset": 2, "y_offset": 2}
            sheet.insert_image(row, table.shape[1], "sample.png", placing)
        for row, name in enumerate(classes):
            choices.write_string(row, 0, _for_workbook(name))
        choices.hide()
        offer = {"validate": "list", "source": f"=choices!$A$1:$A${len(classes)}"}
        label = table.columns.get_loc("label")
        sheet.data_validation(1, label, max(1, len(table)), label, offer | {"show_error": False})
        sheet.freeze_panes(1, label + 1)


def _for_workbook(text: str) -> str:
    """A workbook's cells have types, so only an apostrophe that would be taken off needs one."""
    return text if restored(text) == text else protected(text)
