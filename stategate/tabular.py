"""CSV files and numbers, as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Literal, NamedTuple

from stategate.decoding import decode
from stategate.errors import InputError

__all__ = ["DecimalMark", "Row", "decode", "find_decimal_mark", "read_number", "read_rows"]

DecimalMark = Literal[".", ","]

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 60


@dataclass(frozen=True)
class Row:
    """`values` is keyed by header, as `ticket_id` for "Ticket ID". It is empty in a bad row."""

    line: int
    values: dict[str, str]
    problem: str | None = None


class _Record(NamedTuple):
    line: int
    cells: list[str]
    problem: str | None = None


def read_rows(content: bytes, *required: str, known: Iterable[str] = ()) -> Iterator[Row]:
    """The rows under the header that has the `required` columns; `known` ones help to find it.

    A file with no such header raises `InputError` at once. A bad row is yielded with its problem.
    """
    lines = io.StringIO(decode(content), newline=None).readlines()
    separators = _SEPARATORS
    if lines and (hint := re.fullmatch(r'"?sep=([^"\n])"?[,;\t| ]*\n?', lines[0], re.IGNORECASE)):
        separators, lines[0] = hint[1], "\n"
    wanted = {_letters(name): name for name in (*known, *required)}
    separator, header = _find_header(lines, separators, wanted)
    names = [wanted.get(_letters(cell), _normalised(cell)) for cell in _trimmed(header.cells)]
    _check_header(header.line, names, required)
    return (
        _row(record, names, separator)
        for record in _records(lines, separator)
        if record.line > header.line and record.cells != header.cells
    )


def _normalised(heading: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", heading.casefold().replace("%", " percent ")))


def _letters(heading: str) -> str:
    return _normalised(heading).replace("_", "")


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _records(lines: list[str], separator: str) -> Iterator[_Record]:
    """Every record that is not empty. A broken quote spoils its own line and no other."""
    start = 0
    while start < len(lines):
        rest = (lines[index] for index in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            problem = f'the row is not valid CSV ({error}). Close each quote; write " as "".'
            yield _Record(start + 1, [], problem)
            start += 1
            continue
        if any(cells):
            yield _Record(start + 1, cells)
        start += reader.line_num


def _find_header(lines: list[str], separators: str, wanted: dict[str, str]) -> tuple[str, _Record]:
    """The row with most wanted names; failing that, the first as wide as the table below it."""
    candidates = []
    for separator in separators:
        sample = [r for r in islice(_records(lines, separator), _SAMPLE_ROWS) if r.cells]
        widths = Counter(len(_trimmed(record.cells)) for record in sample)
        usual = max(widths, key=lambda width: (widths[width], width), default=0)
        for record in sample:
            named = len(wanted.keys() & map(_letters, record.cells))
            width = len(_trimmed(record.cells))
            # A header has words: "1,5" under a single heading is a bad row.
            is_words = any(map(str.isalpha, "".join(record.cells)))
            table_rows = widths[usual] if width >= usual > 1 else 0
            candidates.append(
                ((named, is_words, table_rows, -record.line, width), separator, record)
            )
    if not candidates:
        raise InputError("the file has no rows. It needs a header, and a row for each item.")
    _, separator, header = max(candidates, key=lambda candidate: candidate[0])
    return separator, header


def _check_header(line: int, names: list[str], required: tuple[str, ...]) -> None:
    if missing := [name for name in required if name not in names]:
        raise InputError(
            f"no header has the column {', '.join(map(repr, missing))}. Line {line} comes closest, "
            f"with {', '.join(names)[:200]!r}. Add or rename the column."
        )
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"line {line}: two columns are named {repeated[0]!r}. Rename one.")


def _row(record: _Record, names: list[str], separator: str) -> Row:
    line, cells, problem = record
    if problem:
        return Row(line, {}, problem)
    if any("\0" in cell for cell in cells):
        return Row(line, {}, "the row holds a NUL character. Remove it.")
    if len(cells) < len(names):
        fix = f"Write a {separator!r} for each empty cell too."
    elif any(cells[len(names) :]):
        fix = f"Put quotes round a value that holds {separator!r}."
    else:
        return Row(line, {name: cell for name, cell in zip(names, cells, strict=False) if name})
    return Row(line, {}, f"the row has {len(cells)} cells and the header {len(names)}. {fix}")


def _number_pattern(mark: str, group: str) -> re.Pattern[str]:
    # Groups of three, or India's groups of two before the last.
    gap = f"(?P<gap>[{group} '\u2019])"
    grouped = rf"[1-9][0-9]{{0,2}}{gap}(?:[0-9]{{2}}(?P=gap))*[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*"
    return re.compile(
        rf"(?P<whole>{grouped}|[0-9]+|(?=[{mark}][0-9]))"
        rf"(?:[{mark}](?P<part>[0-9]*))?(?P<power>[eE][-+]?[0-9]{{1,2}})?"
    )


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_SIGNED = re.compile(r"([-+(]?) ?[$€£¥₹]? ?([-(]?)(.*?) ?[$€£¥₹]?([-)]?)")
_LONGEST_NUMBER = 80
# Full-width digits and marks, and the minus sign.
_NARROW = {code + 0xFEE0: code for code in b"0123456789.,+-()"} | {0x2212: ord("-")}


def _number(text: str, mark: DecimalMark) -> Decimal | None:
    narrow = text.translate(_NARROW)
    signed = _SIGNED.fullmatch(" ".join(narrow.split()))
    if not signed or len(text) > _LONGEST_NUMBER:
        return None
    sign = signed[1] + signed[2] + signed[4]
    number = _NUMBERS[mark].fullmatch(signed[3])
    if not number or sign not in ("", "+", "-", "()"):
        return None
    minus = "-" if sign in ("-", "()") else ""
    whole = re.sub("[^0-9]", "", number["whole"])
    return Decimal(f"{minus}{whole}.{number['part'] or ''}{number['power'] or ''}")


def read_number(text: str, decimal_mark: DecimalMark) -> Decimal:
    """Read a number with any grouping, a currency sign, and a minus or brackets. Not a "%"."""
    number = _number(text, decimal_mark)
    if number is None:
        raise InputError(f"{text[:40]!r} is not a number. Write it like 1234{decimal_mark}50.")
    return number


def find_decimal_mark(cells: Iterable[tuple[int, str]]) -> DecimalMark:
    """Decide a file's decimal mark from all its numbers, each given with its line.

    Raises `InputError` if they disagree, or if none shows what a number like 1.234 means.
    """
    shown: dict[DecimalMark, str] = {}
    doubt = None
    for line, text in cells:
        point, comma = _number(text, "."), _number(text, ",")
        if point == comma:
            continue
        if point is None or comma is None:
            shown.setdefault("," if point is None else ".", f"line {line} has {text!r}")
        elif doubt is None:
            small, large = sorted((point, comma), key=abs)
            doubt = (
                f"line {line}: {text!r} may mean {large} or {small}. "
                f"Write it as {large} or as {small}0."
            )
    if len(shown) > 1:
        raise InputError(f"{shown['.']} but {shown[',']}. Use one decimal mark in the whole file.")
    if doubt and not shown:
        raise InputError(doubt)
    return next(iter(shown), ".")
