"""What a spreadsheet of amounts may hold besides its units: totals, and several currencies."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal

from stategate.errors import InputError
from stategate.tabular import DecimalMark, Row, read_number

_TOTAL = (
    r"(?:(?:grand|sub|sous|running)[- ]?)?(?:total(?:s|e|es)?|totaal|sum)|(?:zwischen|gesamt)?summe"
    r"|gesamt(?:ergebnis)?|total général|razem|celkem|итого?|всего|[合小总總][计計]|[합소]계"
)
_LABEL = re.compile(rf"(?:{_TOTAL}) ?:?", re.IGNORECASE)
_WORD = re.compile(rf"\b(?:{_TOTAL})\b", re.IGNORECASE)
_SUBTOTAL = re.compile(r"\b(?:sub|sous|grand)[- ]?totals?\b|zwischensumme", re.IGNORECASE)
_SIGN = re.compile("[$€£¥₹]")


def lines_of_totals(rows: Sequence[Row], numeric: Sequence[str], mark: DecimalMark) -> set[int]:
    """A payee may be called "Total Care", so such a name counts only beside a sum of rows above."""
    found: set[int] = set()
    whole, group = dict.fromkeys(numeric, Decimal(0)), dict.fromkeys(numeric, Decimal(0))
    has_labels = False
    for row in rows if rows[1:] else ():
        labels = [cell for name, cell in row.values.items() if cell and name not in whole]
        numbers = dict(_numbers(row, numeric, mark))
        is_sum = any(n and n in (whole[name], group[name]) for name, n in numbers.items())
        is_named = labels and (_LABEL.fullmatch(labels[0]) or _SUBTOTAL.search(labels[0]))
        may_be = any(map(_WORD.search, labels)) or (has_labels and not labels)
        if is_named or (is_sum and may_be):
            found.add(row.line)
            group = dict.fromkeys(numeric, Decimal(0))
            continue
        has_labels |= bool(labels)
        for name, number in numbers.items():
            whole[name], group[name] = whole[name] + number, group[name] + number
    return found


def _numbers(row: Row, numeric: Sequence[str], mark: DecimalMark) -> Iterator[tuple[str, Decimal]]:
    for name in numeric:
        with suppress(InputError):
            yield name, read_number(row.values.get(name, ""), mark)


def require_one_currency(
    rows: Sequence[Row], numeric: Sequence[str], unused: Sequence[str]
) -> None:
    """Neither a sign nor an unused column reaches the input, so amounts would pass for alike."""
    for name in (*numeric, *filter(names_currency, unused)):
        seen: dict[str, int] = {}
        for row in rows:
            cell = row.values.get(name, "")
            for each in _SIGN.findall(cell) if name in numeric else cell.upper().split()[:1]:
                seen.setdefault(each[:20], row.line)
        if len(seen) > 1:
            places = ", ".join(f"line {line} has {each!r}" for each, line in [*seen.items()][:5])
            raise InputError(
                f"the currencies in {name} differ: {places}. "
                "Convert them to one, or give the input a field `currency`"
            )


def names_currency(column: str) -> bool:
    return not {"currency", "ccy"}.isdisjoint(column.split("_"))
