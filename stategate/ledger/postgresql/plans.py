"""From a statement's plan to conditions that find every row on which its result depends.

A plan has seen through views, joins and ORM code, and spells each condition as SQL. A condition
that cannot stand alone is left out, so a scan finds too many rows, never too few.
"""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass, field

from stategate.jsondata import Json
from stategate.ledger.postgresql.catalog import Name, Relation, quoted

_NAME = r'(?:"(?:[^"]|"")+"|[^\W\d]\w*)'
_LITERAL = re.compile(r"""("(?:[^"]|"")*")|'(?:[^']|'')*'""")
_COLUMN = re.compile(rf'(?<![\w:."])({_NAME})\.({_NAME})(?![\w"(])')
_CALL = re.compile(rf"({_NAME})\(")
_ELSEWHERE = re.compile(r"\$\d|SubPlan|InitPlan|CURRENT OF")
_CAST = r"(?:::[\w .\"]+(?:\([\d,]+\))?)?"
_SIDE = rf"\(?({_NAME})\.({_NAME})\)?{_CAST}"
_EQUALS_COLUMN = re.compile(rf"\({_SIDE} = {_SIDE}\)")
_EQUALS_VALUE = re.compile(rf"\({_SIDE} = ('(?:[^']|'')*'{_CAST}|-?[\d.]+)\)")
_OWN = ("Index Cond", "Recheck Cond", "TID Cond", "Filter")
_JOINING = ("Hash Cond", "Merge Cond", "Join Filter")
# By the kind of join, the sides whose rows matter only if they have a match.
_MATCHED = {"Inner": (0, 1), "Semi": (0, 1), "Right Semi": (0, 1), "Left": (1,), "Anti": (1,)}
_MATCHED |= {"Right": (0,), "Right Anti": (0,)}
_COUNTS_ALL = ("Limit", "WindowAgg", "SetOp", "Unique", "Recursive Union")
_DEEPEST = 4  # joins that a condition is followed through


@dataclass
class Scan:
    table: Name
    alias: str
    conditions: list[str] = field(default_factory=list)
    links: list[tuple[str, str]] = field(default_factory=list)  # another alias, and the condition

    @property
    def equal(self) -> dict[str, str]:
        """The columns that it compares with a constant, and that constant as SQL."""
        found = filter(None, map(_EQUALS_VALUE.fullmatch, self.conditions))
        return {_bare(each[2]): each[3] for each in found}

    def names_one_row(self, table: Relation) -> bool:
        return bool(table.shape.key) and set(table.shape.key) <= self.equal.keys()


class Plan:
    def __init__(self, explained: Json, unrepeatable: Set[str]) -> None:
        self._nodes = list(_nodes(explained))
        self._unrepeatable = unrepeatable
        self.scans = {
            node["Alias"]: Scan((node["Schema"], node["Relation Name"]), node["Alias"])
            for node in self._nodes
            if "Relation Name" in node and node["Node Type"] != "ModifyTable"
        }
        self.targets: list[tuple[str, Name]] = [
            (node["Operation"], (node["Schema"], node["Relation Name"]))
            for node in self._nodes
            if node["Node Type"] in ("ModifyTable", "Foreign Scan")
            if node.get("Operation", "Select") != "Select" and "Relation Name" in node
        ]
        self.may_update_instead = any(n.get("Conflict Resolution") == "UPDATE" for n in self._nodes)
        self._results = dict(filter(None, map(_result, self._nodes)))
        for node in self._nodes:
            if scan := self.scans.get(node.get("Alias")) if "Scan" in node["Node Type"] else None:
                self._own(scan, node)
            elif "Join Type" in node:
                self._join(node)

    def calls(self) -> set[str]:
        values = (each for node in self._nodes for each in node.values())
        texts = (t for each in values for t in (each if isinstance(each, list) else [each]))
        return {name for text in texts if isinstance(text, str) for name in _calls(text)}

    def where(self, scan: Scan, source: dict[str, str], through: tuple[str, ...] = ()) -> str:
        """`source` has the SQL for each table that may be read, by alias."""
        parts, through = list(scan.conditions), (*through, scan.alias)
        for alias in dict.fromkeys(alias for alias, _ in scan.links):
            if alias in source and alias not in through and len(through) <= _DEEPEST:
                joins = " AND ".join(each for other, each in scan.links if other == alias)
                inner = self.where(self.scans[alias], source, through)
                table = f"{source[alias]} {quoted(alias)}"
                parts.append(f"EXISTS (SELECT FROM {table} WHERE {joins} AND {inner})")
        return " AND ".join(parts) or "true"

    def _own(self, scan: Scan, node: Json) -> None:
        for condition in (part for name in _OWN for part in self._parts(node.get(name))):
            others = _aliases(condition) - {scan.alias}
            if not others and not _ELSEWHERE.search(_blanked(condition)):
                scan.conditions.append(condition)
            elif len(others) == 1 and _EQUALS_COLUMN.fullmatch(condition):
                scan.links.append((others.pop(), condition))

    def _join(self, node: Json) -> None:
        sides = [
            each for each in node["Plans"] if each["Parent Relationship"] in ("Outer", "Inner")
        ]
        matched = {a for side in _MATCHED.get(node["Join Type"], ()) for a in _joined(sides[side])}
        for condition in (part for name in _JOINING for part in self._parts(node.get(name))):
            aliases = _aliases(condition)
            if len(aliases) == 2 and _EQUALS_COLUMN.fullmatch(condition):
                for alias in aliases & matched & self.scans.keys():
                    self.scans[alias].links.append((min(aliases - {alias}), condition))

    def _parts(self, condition: str | None) -> Iterator[str]:
        for part in _conjuncts(condition) if condition else ():
            for name, column in self._results.items():  # as in `id = (SELECT order_id FROM ...)`
                if part.endswith(f" = {name})") and _EQUALS_COLUMN.fullmatch(
                    part.replace(name, column)
                ):
                    part = part.replace(name, column)
            if not _calls(part) & self._unrepeatable:
                yield part


def _nodes(node: Json) -> Iterator[Json]:
    yield node
    for each in node.get("Plans", ()):
        yield from _nodes(each)


def _joined(node: Json) -> Iterator[str]:
    """The aliases whose rows reach a join one by one."""
    if "Alias" in node:
        yield node["Alias"]
    for each in node.get("Plans", ()) if node["Node Type"] not in _COUNTS_ALL else ():
        if each["Parent Relationship"] not in ("InitPlan", "SubPlan"):
            yield from _joined(each)


def _result(node: Json) -> tuple[str, str] | None:
    """How conditions name a subquery that gives one column, and that column."""
    named = re.fullmatch(r"(InitPlan \w+)(?: \(returns (\$\d+)\))?", node.get("Subplan Name", ""))
    output = node.get("Output", ())
    if named and len(output) == 1 and _COLUMN.fullmatch(output[0]):
        return named[2] or f"({named[1]}).col1", output[0]
    return None


def _conjuncts(condition: str) -> list[str]:
    """A plan writes "((a) AND (b))", with brackets around each level."""
    blanked, depth, cuts = re.sub(r'"[^"]*"', lambda m: "_" * len(m[0]), _blanked(condition)), 0, []
    for token in re.finditer(r"[()]| AND |\bCASE\b", blanked):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token[0] == " AND " and depth == 1:
            cuts.append(token.start())
        elif not depth and token.end() < len(blanked):
            return [condition]
    starts, ends = [1, *(cut + len(" AND ") for cut in cuts)], [*cuts, -1]
    return [condition[a:b] for a, b in zip(starts, ends, strict=True)] if cuts else [condition]


def _blanked(text: str) -> str:
    """Without what its literals hold, which is users' data and could look like anything."""
    return _LITERAL.sub(lambda found: found[1] or "'" + " " * (len(found[0]) - 2) + "'", text)


def _aliases(condition: str) -> set[str]:
    return {_bare(alias) for alias, _ in _COLUMN.findall(_blanked(condition))}


def _calls(text: str) -> set[str]:
    return set(map(_bare, _CALL.findall(_blanked(text)))) if "(" in text else set()


def _bare(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name
