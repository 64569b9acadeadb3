"""Reading a portfolio, from CSV or JSON as people save it. What is unclear is refused."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

from stategate import InputError
from stategate.tabular import DecimalMark, decode, find_decimal_mark, read_number, read_rows
from statemachines.advisor import AssetClass

FEES = ("fee", "expense_ratio", "ter", "ongoing_charge")
COLUMNS = {  # each with its headings, the best first
    "name": ("name", "holding", "security", "description", "symbol", "ticker"),
    "asset_class": ("asset_class", "class", "category"),
    "value": ("value", "market_value", "current_value"),
    "fee": (*(f"{each}_percent" for each in FEES), *FEES),
    "kind": ("kind", "type"),
    "currency": ("currency",),
}
HEADINGS = {heading.replace("_", ""): heading for each in COLUMNS.values() for heading in each}
CLASSES: dict[AssetClass, tuple[str, ...]] = {
    "equity": ("equity", "equities", "stock", "stocks", "share", "shares"),
    "bond": ("bond", "bonds", "fixed income"),
    "cash": ("cash", "money market"),
    "other": ("other", "property", "real estate", "commodity", "commodities", "crypto"),
}
FUNDS = {"fund", "funds", "etf", "etfs"}
SIGNS = {  # and the codes that each may stand for
    "$": {"USD", "CAD", "AUD", "NZD", "SGD", "HKD", "MXN"},
    "€": {"EUR"},
    "£": {"GBP"},
    "¥": {"JPY", "CNY"},
    "₹": {"INR"},
}
CODES = set.union(*SIGNS.values(), {"BRL", "CHF", "CZK", "DKK", "NOK", "PLN", "SEK", "ZAR"})
CODE = re.compile(rf"(?<![A-Za-z])(?:{'|'.join(sorted(CODES))})(?![A-Za-z])")
TOTAL = re.compile(r"(grand |sub-? ?|portfolio )?(totals?|sum)( value)?:?", re.IGNORECASE)
SUBTOTAL = re.compile(r"\b(sub|grand)[- ]?totals?\b", re.IGNORECASE)
LARGEST = 10**12 - 1


@dataclass(frozen=True)
class Holding:
    name: str
    asset_class: AssetClass
    value: Decimal
    fee_percent: Decimal | None  # None if the file does not say
    is_fund: bool


class Entry(NamedTuple):
    """A row's cells by column. A number that JSON held as a number is a Decimal."""

    line: int
    cells: dict[str, Any]


def read_portfolio(content: bytes) -> list[Holding]:
    """The holdings, with the lots of one name added up. Raises `InputError` with the cause."""
    text = decode(content).strip()
    is_json = bool(re.match(r'\{|\[\s*[{\["\]]', text) or re.search(r'\{\s*"\w+"\s*:', text))
    try:
        return _holdings(list(_json_entries(text) if is_json else _csv_entries(content)))
    except InputError as error:
        # JSON's entries are counted, since its lines mean nothing.
        message = re.sub(r"\bline (?=\d+(:| has))", "entry ", str(error)) if is_json else str(error)
        raise InputError(message) from None


def _csv_entries(content: bytes) -> Iterator[Entry]:
    for row in read_rows(content, known=HEADINGS.values()):
        if row.problem:
            raise InputError(f"line {row.line}: {row.problem}")
        yield _entry(row.line, row.values)


def _json_entries(text: str) -> Iterator[Entry]:
    try:
        found = json.loads(text, parse_float=Decimal, parse_int=Decimal, object_pairs_hook=_object)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(f"the file is not valid JSON ({error}).") from None
    items = found.get("holdings") if isinstance(found, dict) else found
    if not isinstance(items, list) or not all(isinstance(each, dict) for each in items):
        raise InputError('the JSON has to be a list of objects, or have one under "holdings".')
    currency = found.get("currency") if isinstance(found, dict) else None
    for number, item in enumerate(items, 1):
        yield _entry(number, item | {"currency": item.get("currency") or currency})


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        letters = re.sub(r"[\W_]", "", key.casefold().replace("%", "percent"))
        if (name := HEADINGS.get(letters, letters)) in found:
            raise InputError(f"an object has the key {key[:40]!r} twice. Remove one.")
        found[name] = value
    return found


def _entry(line: int, values: dict[str, Any]) -> Entry:
    cells: dict[str, Any] = {}
    for column, headings in COLUMNS.items():
        heading = next((each for each in headings if each in values), "")
        if not heading and column in ("name", "asset_class", "value"):
            raise InputError(
                f"line {line} has no {column}. Give it under the heading {' or '.join(headings)}."
            )
        cell = values.get(heading) if heading else None
        if not isinstance(cell, str | Decimal | None):
            raise InputError(f"line {line}: the {column} has to be text or a number.")
        is_number = isinstance(cell, Decimal) and column in ("value", "fee")
        cells[column] = cell if is_number else " ".join(str(cell or "").split())
        if column == "fee":
            cells[column] = _fee_cell(line, heading, cells[column])
    return Entry(line, cells)


def _fee_cell(line: int, heading: str, cell: str | Decimal) -> str | Decimal:
    if cell == "" or str(cell).casefold() in ("-", "n/a", "na"):
        return ""
    if not (heading.endswith("_percent") or str(cell).endswith("%")):
        raise InputError(
            f"line {line}: the fee {str(cell)[:40]!r} may be a percentage, a fraction or a sum. "
            "Write it with %, or name the column fee_percent."
        )
    return cell.removesuffix("%").strip() if isinstance(cell, str) else cell


def _holdings(entries: list[Entry]) -> list[Holding]:
    _require_one_currency(entries)
    numbers = ((line, cells[column]) for line, cells in entries for column in ("value", "fee"))
    mark = find_decimal_mark((n, CODE.sub("", c)) for n, c in numbers if isinstance(c, str))
    holdings: dict[str, Holding] = {}
    sums = [Decimal(0)]  # the running total, and then its value at each earlier total row
    for line, cells in entries:
        try:
            if _is_total(cells):
                _check_total(cells["value"], mark, sums)
                sums.append(sums[0])
            else:
                holding = _holding(cells, mark)
                _refuse_a_possible_total(holding, sums)
                key = holding.name.casefold()
                holdings[key] = _joined(holdings[key], holding) if key in holdings else holding
                sums[0] += holding.value
        except InputError as error:
            raise InputError(f"line {line}: {error}") from None
    if not Decimal("0.01") <= sums[0] <= LARGEST:
        raise InputError(
            f"the holdings add up to {sums[0]:.2f}. List some, below a trillion in all."
        )
    return list(holdings.values())


def _require_one_currency(entries: list[Entry]) -> None:
    seen: dict[str, int] = {}
    for line, cells in entries:
        value = str(cells["value"])
        signs = (sign for sign in SIGNS if sign in value)
        for name in filter(None, (*CODE.findall(value), *signs, cells["currency"].upper()[:20])):
            seen.setdefault(name, line)
    if seen and not set.intersection(*(SIGNS.get(name, {name}) for name in seen)):
        places = ", ".join(f"line {line} has {name!r}" for name, line in [*seen.items()][:5])
        raise InputError(f"the currencies differ: {places}. Convert all values to one currency.")


def _is_total(cells: dict[str, Any]) -> bool:
    """A fund may be called "Total Bond Market", but then it has an asset class."""
    name, asset_class = cells["name"], cells["asset_class"]
    if name.casefold() == "total":
        return not cells["kind"]  # with one, it is the oil company
    if TOTAL.fullmatch(name) or SUBTOTAL.search(name):
        return True
    label = " ".join(word for word in _words(name) if not TOTAL.fullmatch(word))
    if label != " ".join(_words(name)) and any(label in each for each in CLASSES.values()):
        return not (cells["kind"] and cells["fee"])  # with both, it is a fund like "Total Bond"
    if not name:
        return not asset_class or bool(TOTAL.fullmatch(asset_class))
    return not asset_class and any(TOTAL.fullmatch(word) for word in name.split())


def _refuse_a_possible_total(holding: Holding, sums: list[Decimal]) -> None:
    is_named = not holding.is_fund and any(map(TOTAL.fullmatch, _words(holding.name)))
    since_last_total = sums[0] - sums[-1] if len(sums) > 1 else sums[0]
    if is_named and holding.value and holding.value in (sums[0], since_last_total):
        raise InputError(
            f"{holding.name[:40]!r} may be the total of the rows above it. "
            "Remove it, or give a holding of that name the kind fund or another name."
        )


def _check_total(cell: str | Decimal, mark: DecimalMark, sums: list[Decimal]) -> None:
    """A total is of all rows above it, or of those since an earlier total."""
    if cell == "":
        return
    stated = _number(cell, mark, "total", LARGEST)
    starts = [Decimal(0), *sums[1:][-50:]]
    if all(abs(sums[0] - start - stated) > Decimal("0.05") for start in starts):
        raise InputError(
            f"the total is {stated:.2f}, but the rows above it add up to {sums[0]:.2f}. "
            "Add the missing rows, or remove the total."
        )


def _holding(cells: dict[str, Any], mark: DecimalMark) -> Holding:
    written = cells["asset_class"]
    words = " ".join(_words(written))
    asset_class = next((name for name, each in CLASSES.items() if words in each), None)
    if not cells["name"]:
        raise InputError("the holding has no name. Give it one.")
    if asset_class is None:
        raise InputError(f"{written[:40]!r} is no asset class. Use one of {', '.join(CLASSES)}.")
    return Holding(
        name=cells["name"],
        asset_class=asset_class,
        value=_number(cells["value"], mark, "value", LARGEST),
        fee_percent=None if cells["fee"] == "" else _number(cells["fee"], mark, "fee", 100),
        is_fund=not FUNDS.isdisjoint(_words(cells["kind"])),
    )


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())


def _number(cell: str | Decimal, mark: DecimalMark, what: str, most: int) -> Decimal:
    number = cell if isinstance(cell, Decimal) else read_number(CODE.sub("", cell), mark)
    if not 0 <= number <= most:
        raise InputError(f"the {what} {str(cell)[:40]!r} has to be between 0 and {most:,}.")
    return number


def _joined(first: Holding, lot: Holding) -> Holding:
    if replace(lot, name=first.name, value=first.value) != first:
        raise InputError(
            f"{lot.name[:40]!r} is listed before with another class, kind or fee. Make them agree."
        )
    return replace(first, value=first.value + lot.value)
