"""The number formats of an .xlsx workbook that change how a value is written, as to 3.10 or 007."""

import posixpath
import re
import zipfile
from decimal import Decimal
from xml.etree import ElementTree

_BUILT_IN = {"2": "0.00", "9": "0%", "10": "0.00%"}
_PLAIN = re.compile(r"(0+)(?:\.(0+))?(%?)")
_CELL = re.compile(rb"<(?:\w+:)?c\s([^<>]*)>")
_PLACE = re.compile(rb'\br="([A-Z]+)(\d+)"')
_STYLE = re.compile(rb'\bs="(\d+)"')


def formats_by_cell(archive: zipfile.ZipFile, sheet: str) -> dict[tuple[int, int], str]:
    """Return the format of each cell that has such a one, by its row and column from 0."""
    if "xl/styles.xml" not in archive.namelist() or not (styles := _styles(archive)):
        return {}
    found = {}
    for cell in _CELL.finditer(archive.read(_part_of(archive, sheet))):
        style = _STYLE.search(cell[1])
        if style and int(style[1]) in styles and (place := _PLACE.search(cell[1])):
            column = sum((letter - 64) * 26**n for n, letter in enumerate(reversed(place[1])))
            found[int(place[2]) - 1, column - 1] = styles[int(style[1])]
    return found


def formatted(number: float, code: str) -> str:
    """Write a number with the zeros and the percent sign of its format. No digit is rounded off."""
    parts = _PLAIN.fullmatch(code)
    assert parts
    exact = Decimal(f"{abs(number):.15g}").scaleb(2 if parts[3] else 0)
    whole, _, decimals = f"{exact:f}".partition(".")
    digits = f"{whole.zfill(len(parts[1]))}.{decimals.ljust(len(parts[2] or ''), '0')}"
    return "-" * (number < 0) + digits.removesuffix(".") + parts[3]


def _styles(archive: zipfile.ZipFile) -> dict[int, str]:
    root = ElementTree.fromstring(archive.read("xl/styles.xml"))
    own = root.iterfind("{*}numFmts/{*}numFmt")
    codes = _BUILT_IN | {each.attrib["numFmtId"]: each.attrib["formatCode"] for each in own}
    used = (codes.get(each.get("numFmtId", ""), "") for each in root.iterfind("{*}cellXfs/{*}xf"))
    return {style: code for style, code in enumerate(used) if _PLAIN.fullmatch(code)}


def _part_of(archive: zipfile.ZipFile, sheet: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    links = {s.get("name"): v for s in sheets for key, v in s.items() if key.endswith("}id")}
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {each.get("Id"): each.attrib["Target"] for each in relations}
    return posixpath.normpath(posixpath.join("/xl", targets[links[sheet]])).lstrip("/")
