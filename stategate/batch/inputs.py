"""Units' inputs, from a count, JSON Lines or CSV. A bad row is a unit with a problem."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from pydantic import TypeAdapter

from stategate import tabular
from stategate.attachments.attachment import Sending
from stategate.batch import sums
from stategate.errors import InputError
from stategate.graph.markers import Money, SignedMoney
from stategate.graph.tools import Fact
from stategate.jsondata import MAX_INPUT_BYTES, Json, load_object, validate
from stategate.text import clip

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NUMERIC = ("integer", "number", "decimal")
_MONEY = [TypeAdapter(kind).json_schema()["pattern"] for kind in (Money, SignedMoney)]


@dataclass(frozen=True)
class Item:
    """One unit's input, as JSON text, or why it has none."""

    input: str | None
    line: int | None = None
    problem: str | None = None


class Inputs:
    """Reads inputs of one kind. `defaults` are texts for the fields that an input leaves out."""

    def __init__(self, kind: type[Fact], defaults: Mapping[str, str] | None = None) -> None:
        self._kind, self._fields = kind, kind.model_fields
        schema = kind.model_json_schema()
        parts = schema.get("properties", {})
        self._types = {name: _type(part, schema) for name, part in parts.items()}
        self.unused_columns: list[str] = []
        if unknown := [name for name in defaults or () if name not in self._fields]:
            raise InputError(f"the input has no field {unknown[0]!r}. {self._takes}")
        self._defaults = {k: self._value(k, text, ".") for k, text in (defaults or {}).items()}

    def counted(self, count: int) -> Iterator[Item]:
        item = self.item("{}")
        if item.problem:
            raise InputError(f"a count gives no valid input ({item.problem}). {self._takes}")
        return repeat(item, count)

    def read(self, content: bytes, name: str) -> list[Item]:
        text = tabular.decode(content)
        if re.match(r"\s*\[\s*[{\]]", text):
            raise InputError("the file is a JSON array. Save it as JSON Lines: one object a line")
        if text.lstrip().startswith("{") or name.lower().endswith((".jsonl", ".ndjson", ".json")):
            lines = enumerate(re.split(r"\r\n|\r|\n", text), 1)
            return [self.item(line.lstrip("\ufeff"), n) for n, line in lines if line.strip()]
        return self._table(content)

    def item(self, text: str, line: int | None = None) -> Item:
        try:
            fields, digits = load_object(text, MAX_INPUT_BYTES)
            valid = validate(self._kind, self._defaults | fields, digits)
        except InputError as error:
            return Item(None, line, str(error))
        sent = valid.model_dump_json(
            exclude_unset=True, exclude_computed_fields=True, context=Sending()
        )
        return Item(sent, line)

    @property
    def _takes(self) -> str:
        return f"It takes {', '.join(self._fields) or 'no fields'}"

    def _table(self, content: bytes) -> list[Item]:
        required = [k for k, f in self._fields.items() if f.is_required()]
        wanted = (name for name in required if name not in self._defaults)
        rows = list(tabular.read_rows(content, *wanted, known=self._fields))
        columns = next((list(row.values) for row in rows if row.values), [])
        self.unused_columns = [name for name in columns if name not in self._fields]
        if columns and columns == self.unused_columns:
            raise InputError(f"no column is a field of the input. {self._takes}")
        numeric = [name for name, kind in self._types.items() if kind in _NUMERIC]
        if not any(sums.names_currency(name) for name in columns if name in self._fields):
            sums.require_one_currency(rows, numeric, self.unused_columns)
        cells = ((row.line, row.values.get(name, "")) for row in rows for name in numeric)
        mark = tabular.find_decimal_mark(cells)
        totals = sums.lines_of_totals(rows, numeric, mark)
        return [  # run as a unit, a total could pay its sum once more
            Item(None, row.line, "it is a row of totals. Remove it")
            if row.line in totals
            else self._row(row, mark)
            for row in rows
        ]

    def _row(self, row: tabular.Row, mark: tabular.DecimalMark) -> Item:
        if row.problem:
            return Item(None, row.line, row.problem)
        cells = {name: cell for name, cell in row.values.items() if cell and name in self._fields}
        try:
            fields = {name: self._value(name, cell, mark) for name, cell in cells.items()}
        except InputError as error:
            return Item(None, row.line, str(error))
        return self.item(json.dumps(fields, ensure_ascii=False), row.line)

    def _value(self, name: str, cell: str, mark: tabular.DecimalMark) -> Any:
        """What does not fit its type stays text, for validation to refuse."""
        kind = self._types.get(name)
        if kind == "boolean":
            return _TRUTH.get(cell.lower(), cell)
        try:
            if kind in ("array", "object"):
                return load_object(f'{{"cell": {cell}}}', MAX_INPUT_BYTES)[0]["cell"]
            if kind not in _NUMERIC:
                return cell
            number = tabular.read_number(cell, mark)
        except InputError as error:
            raise InputError(f"{name}: {clip(str(error), 200)}") from None
        if kind == "decimal":
            return f"{number:f}"
        return int(number) if number == number.to_integral_value() else float(number)


def _type(part: Json, schema: Json) -> str:
    """A field's JSON type. A decimal is sent as a string, so that it keeps its digits."""
    if "$ref" in part:
        part = schema["$defs"][part["$ref"].rpartition("/")[2]]
    kinds = {_type(each, schema) for each in part.get("anyOf", ())} - {"null"}
    if kinds == {"number", "string"} or part.get("pattern") in _MONEY:
        return "decimal"
    return kinds.pop() if len(kinds) == 1 else str(part.get("type", "string"))
