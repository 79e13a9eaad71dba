"""Tables of cells: delimited text, which may be in parts, and workbooks."""

import io
import re
import zipfile
from dataclasses import replace

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Request
from distsparse.io.files import open_file
from distsparse.io.formats.folders import table_parts
from distsparse.io.limits import MAX_SHEET_CELLS
from distsparse.io.names import letters_of, listed, quoted
from distsparse.io.tables.preview import preview_table
from distsparse.io.tables.reading import read_sheet
from distsparse.io.tables.text import WHITESPACE, CellSheet, TextSheet
from distsparse.samples.cells import TEXT

_SHEETS_BY_ROLE = {"train": ("train", "training"), "queries": ("test", "queries")}
_XML_BYTES_PER_CELL = 60


def read_text(request: Request) -> Contents:
    parts, header = table_parts(request, "a text table"), None
    if len(parts) > 1:
        first = TextSheet(parts[0])
        header = preview_table(first.rows(), first, replace(request, location=parts[0])).names
    sheet = TextSheet(request.location, parts, header)
    if sheet.delimiter == WHITESPACE and request.like and TEXT in (request.like.column_kinds or ()):
        sheet.delimiter = ","  # The spaces are those between the words of a single column.
    contents = read_sheet(sheet, request, "text table")
    if sheet.encoding == "cp1252":
        contents.notes.append("Text in Windows-1252")
    return contents


def read_workbook(request: Request) -> Contents:
    sheet = open_workbook(request, _SHEETS_BY_ROLE.get(request.role, ()))
    options = replace(request.options, features=None)  # It has chosen the sheet.
    return read_sheet(sheet, replace(request, options=options), "workbook")


def open_workbook(request: Request, preferred: tuple[str, ...]) -> CellSheet:
    """The sheet that `features` names, else the one with a preferred name, else the only table."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with open_file(request.location) as file:
        content = io.BytesIO(file.read())
    _check_declared_size(content, request.location)
    content.seek(0)
    book = CalamineWorkbook.from_filelike(content)
    asked = request.options.features
    if asked and asked not in book.sheet_names and request.role != "queries":
        raise InputError(
            f"{request.location} has no sheet {quoted(asked)}. It has {listed(book.sheet_names)}."
        )
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    names = [name for name in book.sheet_names if name == asked]
    names = names or [name for name in visible if letters_of(name) in preferred] or visible
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    sheets = [sheet for sheet in sheets if sheet.height]
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1] or sheets
    if len(tables) > 1:
        raise InputError(
            f"{request.location} has a table on several sheets: "
            f"{listed(sheet.name for sheet in tables)}. Choose one with `features`."
        )
    grid = tables[0].to_python(skip_empty_area=False, preserve_errors=True) if tables else []
    return CellSheet([[_plain(cell) for cell in row] for row in grid])


def _plain(cell: object) -> object:
    """Dates, times, truth values and formulas' errors are read as they are in a text table."""
    return cell if type(cell) in (float, int, str) else str(getattr(cell, "value", cell))


def _check_declared_size(content: io.BytesIO, location: str) -> None:
    """A sheet is unpacked to its full rectangle, so one far-off cell could exhaust memory."""
    if not zipfile.is_zipfile(content):
        return
    with zipfile.ZipFile(content) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', file.read(4096))
            n_cells = member.file_size // _XML_BYTES_PER_CELL
            if corner:
                letters = enumerate(reversed(corner[1]))
                width = sum((letter - 64) * 26**power for power, letter in letters)
                n_cells = max(n_cells, width * int(corner[2]))
            if n_cells > MAX_SHEET_CELLS:
                raise InputError(
                    f"{location}, part {member.filename}, spans {n_cells:,} cells; the limit is "
                    f"{MAX_SHEET_CELLS:,}. Delete stray far-off cells, or save it as CSV."
                )
