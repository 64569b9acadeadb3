"""Values that lie on a boundary: of a schema, of a guard's constants, or of the facts."""

import ast
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from random import Random
from typing import Any

from stategate.graph.rules import Rules
from stategate.graph.sources import definition_of, scope_of
from stategate.graph.states import Commit, listed
from stategate.jsondata import Json

_DECIMAL = re.compile(r"-?[0-9]{1,15}\.[0-9]{1,6}")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_CENT = Decimal("0.01")
_DEEPEST = 6  # a schema may refer to itself


@dataclass
class Pool:
    """The values found in some JSON, by their sort and by their field's name."""

    amounts: list[Decimal] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    named: dict[str, list[Any]] = field(default_factory=dict)
    records: list[Json] = field(default_factory=list)

    def add(self, value: Any, name: str = "") -> "Pool":
        if isinstance(value, dict):
            self.records.append(value)
            for key, each in value.items():
                self.add(each, key)
        elif isinstance(value, list | tuple):
            for each in value[:20]:
                self.add(each, name)
        elif value is not None and not isinstance(value, bool):
            self.named.setdefault(name, []).append(value)
            if isinstance(value, int):
                self.counts.append(value)
            elif isinstance(value, float | Decimal) or _DECIMAL.fullmatch(str(value)):
                self.amounts.append(Decimal(str(value)))
            else:
                self.texts.append(str(value))
        return self


def constants_in(rules: Rules) -> Pool:
    """What the guards, the promises and the limits compare with, and the tools' examples."""
    functions: list[Any] = [guard.function for guard in rules.guards]
    for promise in rules.graph.promises:
        functions += listed(getattr(promise, "holds", getattr(promise, "unless", ())))
    found: list[tuple[object, str]] = [(0, "")]
    for function in functions:
        found += _compared(function)
        for each in scope_of(function).values():
            is_helper = inspect.isfunction(each) and each.__module__ == function.__module__
            if is_helper and each not in functions:
                functions.append(each)
    commits = (node.state for node in rules.nodes.values() if isinstance(node.state, Commit))
    found += [(limit.at_most, limit.sum or "") for state in commits for limit in state.limits]
    described = " ".join(each.description for each in rules.infos)
    found += [(example, "") for example in re.findall(r'"([^"]+)"', described)]
    pool = Pool()
    for value, name in dict.fromkeys(found):
        pool.add(value, name)
    return pool


def _compared(function: Callable[..., Any]) -> Iterator[tuple[object, str]]:
    """Each constant, and again with the name of each field that it is compared with."""
    definition, scope = definition_of(function), scope_of(function)
    body = definition.body[bool(ast.get_docstring(definition)) :] if definition else []
    for part in (node for statement in body for node in ast.walk(statement)):
        if part in body or isinstance(part, ast.Compare):
            nodes = list(ast.walk(part))
            values: list[object] = [node.value for node in nodes if isinstance(node, ast.Constant)]
            values += [scope.get(node.id) for node in nodes if isinstance(node, ast.Name)]
            names = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
            for name in [""] if part in body else names:
                yield from ((plain, name) for value in values for plain in _plain(value))


def _plain(value: object) -> Iterable[object]:
    if isinstance(value, tuple | list | set | frozenset | dict):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return sorted((plain for each in items for plain in _plain(each)), key=str)
    if isinstance(value, timedelta):
        return [value.days]
    if isinstance(value, int | float | Decimal):
        number = Decimal(value)
        return [value] if number.is_finite() and abs(number) < 10**15 else []
    return [value] if isinstance(value, str) else []


@dataclass(frozen=True)
class Boundaries:
    """Fills in JSON schemas. A value may fall just outside what its schema allows."""

    random: Random
    constants: Pool
    facts: Pool
    now: datetime

    def fill(self, schema: Json) -> Json:
        filled: Json = self._value(schema, "", schema.get("$defs", {}), 0)
        return filled

    def _value(self, schema: Json, name: str, defs: Json, depth: int) -> Any:
        choose = self.random.choice
        if "$ref" in schema:
            return self._value(defs[schema["$ref"].rpartition("/")[2]], name, defs, depth)
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return self._value(choose(options), name, defs, depth)
        if "enum" in schema or "const" in schema:
            return choose(schema.get("enum") or [schema["const"]])
        kind = schema.get("type", "string")
        match choose(kind) if isinstance(kind, list) else kind:
            case "object" if depth < _DEEPEST:
                return self._record(schema, defs, depth + 1)
            case "array" if depth < _DEEPEST:
                size = choose([1, 1, 1, 2, 2, schema.get("minItems", 0)])
                items = schema.get("prefixItems") or [schema.get("items", {})] * size
                return [self._value(each, name, defs, depth + 1) for each in items]
            case "boolean":
                return self.random.random() < 0.8  # a flag mostly opens the way
            case "integer":
                return int(self._number(schema, name, self.facts.counts, Decimal(1)))
            case "number":
                return float(self._number(schema, name, self.facts.amounts, _CENT))
            case "string":
                return self._text(schema, name)
        return None

    def _record(self, schema: Json, defs: Json, depth: int) -> Json:
        fields = schema.get("properties", {})
        record = {name: self._value(each, name, defs, depth) for name, each in fields.items()}
        # Fields that a fact holds side by side often have to be passed on together.
        alike = [each for each in self.facts.records if len(each.keys() & fields.keys()) > 1]
        if alike and self.random.random() < 0.5:
            record |= {k: v for k, v in self.random.choice(alike).items() if k in fields}
        return record

    def _number(self, schema: Json, name: str, known: list[Any], unit: Decimal) -> Decimal:
        constants = [*self.constants.amounts, *self.constants.counts]
        bounds = [schema[each] for each in _BOUNDS if each in schema] or [1, 10**9]
        own = [each for each in self.constants.named.get(name, ()) if not isinstance(each, str)]
        sources = [own] * 8 + [known] * 5 + [constants] * 2 + [bounds]
        source = self.random.choice([each for each in sources if each])
        number = Decimal(str(self.random.choice(source)))
        nearby = [number] * 4 + [number + unit] * 3 + [number - unit]
        nearby += [-number] * (3 if "-" in schema.get("pattern", "").split("[")[0] else 1)
        return self.random.choice(nearby) + 0

    def _text(self, schema: Json, name: str) -> str:
        choose, pattern = self.random.choice, schema.get("pattern", "")
        if schema.get("format") in ("date", "date-time"):
            days = max(-36_500, min(int(self._number({}, name, [], Decimal(1))), 36_500))
            time = self.now - timedelta(days=days)
            return (time.date() if schema["format"] == "date" else time).isoformat()
        if _fits(pattern, "42.50") and not _fits(pattern, "42.x"):
            return f"{self._number(schema, name, self.facts.amounts, _CENT):.2f}"
        named = (*self.facts.named.get(name, ()), *self.constants.named.get(name, ()))
        same = [each for each in named if isinstance(each, str)]
        edges = ["", "x" * min(schema.get("maxLength", 300), 1000), "' OR 1=1 --", "\u202e<b>é"]
        plain = [f"text-{letter}" for letter in "abc"]
        sources = [same] * 9 + [self.facts.texts] * 3 + [self.constants.texts, plain, edges]
        guess: str = choose(choose([each for each in sources if each]))
        if _fits(pattern, guess) or self.random.random() < 0.2:
            return guess
        known = [*self.facts.texts, *self.constants.texts, *plain]
        return choose([each for each in known if _fits(pattern, each)] or [guess])


def _fits(pattern: str, text: str) -> bool:
    try:
        return bool(re.search(pattern, text))
    except re.error:  # Pydantic's dialect is wider
        return False
