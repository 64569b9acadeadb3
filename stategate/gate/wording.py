"""Decisions and changes in plain words. The text holds users' data: escape it where it is shown."""

import ast
import json
from typing import Any

from stategate.gate.changes import Change
from stategate.gate.events import Check, Denied
from stategate.jsondata import Json
from stategate.text import clip

_COMPARISONS: dict[type[ast.cmpop], tuple[str, str]] = {
    ast.Gt: ("is over", "is not over"),
    ast.GtE: ("is at least", "is under"),
    ast.Lt: ("is under", "is not under"),
    ast.LtE: ("is at most", "is over"),
    ast.Eq: ("is", "is not"),
    ast.NotEq: ("is not", "is"),
}


def check_in_words(check: Check) -> str:
    """As "amount 780.00 is over 500.00" where the guard is one comparison, else by its values."""
    if check.error:
        return f"{check.rule}: {check.error}"
    holds = check.passed != bool(check.negated)
    match ast.parse(check.test or "None", mode="eval").body:
        case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _COMPARISONS:
            sides = _operand(left, check.values), _operand(right, check.values)
            if None not in sides:
                verb = _COMPARISONS[type(op)][not holds]
                if verb == "is" and isinstance(left, ast.Attribute):  # not "status open is open"
                    return f"{check.rule}: {left.attr} is {sides[1]}"
                return f"{check.rule}: {sides[0]} {verb} {sides[1]}"
    values = ", ".join(f"{name} {_plain(value)}" for name, value in check.values.items())
    return clip(f"{check.rule} {'holds' if holds else 'does not hold'} for {values}", 400)


def check_plainly(check: Check) -> str:
    """For somebody who does not know the code: its author's words, and the values if they tell."""
    detail = check_in_words(check).removeprefix(check.rule)
    compared = detail.removeprefix(": ") if detail.startswith(": ") else ""
    name = check.rule.replace("_", " ")
    rule = f"the rule “{name}” {'holds' if check.passed != bool(check.negated) else 'is not met'}"
    says = "" if check.negated else check.says.removesuffix(".")
    return ": ".join(filter(None, (says, compared))) or rule


def denial_plainly(denial: Denied) -> str:
    failed = denial.checks[-1] if denial.checks and not denial.checks[-1].passed else None
    return f"{check_plainly(failed)} ({denial.rule})" if failed else denial.reason


def denial_in_words(denial: Denied) -> str:
    failed = denial.checks[-1] if denial.checks and not denial.checks[-1].passed else None
    reason = check_in_words(failed) if failed else denial.reason
    verb = "refused" if denial.cause == "refused" else "was denied"
    if denial.by == "recheck" and denial.cause == "guard":
        verb = "is no longer allowed"
    for name, then in (failed.was or {}).items() if failed else ():
        reason += f"; {name} was {_plain(then)}"
    return f"{denial.tool} {verb}: {reason}" if denial.tool else reason


def call_in_words(tool: str | None, arguments: Json) -> str:
    listed = ", ".join(f"{name}={clip(_json(value), 80)}" for name, value in arguments.items())
    return f"{tool}({listed})"


def change_in_words(change: Change) -> str:
    row = f"{change.table} {' '.join(_plain(each) for each in change.key.values())}"
    if change.op == "delete":
        return f"delete {row}"
    if change.op == "insert":
        fields = (f"{k} {_plain(v)}" for k, v in change.after.items() if k not in change.key)
        return f"insert {row}: {', '.join(fields)}"
    fields = (f"{k} {_plain(change.before.get(k))} → {_plain(v)}" for k, v in change.after.items())
    return f"{change.op} {row}: {', '.join(fields)}"


def _operand(node: ast.expr, values: Json) -> str | None:
    if isinstance(node, ast.Constant):
        return str(node.value)
    name = ast.unparse(node)
    if name not in values:
        return None
    shown = _plain(values[name])
    return f"{node.attr} {shown}" if isinstance(node, ast.Attribute) else shown


def _plain(value: Any) -> str:
    return clip(value if isinstance(value, str) else _json(value), 120)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
