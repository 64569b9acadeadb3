"""Checks a toolbox's invariants on the tables as a change set leaves them."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, get_type_hints

from stategate.gate.changes import Change
from stategate.ledger.db import Db
from stategate.ledger.handles import Handles, is_handle
from stategate.ledger.transaction import Transaction
from stategate.storage.borrowers import TimeLimit
from stategate.storage.errors import Violation, is_transient

Invariant = Callable[[Any, Sequence[Change]], bool]


def check_invariants(
    transaction: Transaction, invariants: Iterable[Invariant], changes: Sequence[Change]
) -> None:
    """Raises `Violation` for the first invariant that does not return True."""
    for invariant in invariants:
        try:
            holds = transaction.read(partial(_ask, invariant, changes), TimeLimit(_name(invariant)))
        except Exception as error:
            if is_transient(error):
                raise
            raise _broken(invariant) from error
        if holds is not True:
            raise _broken(invariant)


def _ask(invariant: Invariant, changes: Sequence[Change], handles: Handles) -> object:
    first = next(iter(inspect.signature(invariant).parameters))
    try:
        kind: Any = get_type_hints(invariant).get(first)
    except (NameError, TypeError):  # an invariant needs no annotations, nor has to be a function
        kind = Db
    return invariant(handles.of(kind if is_handle(kind) else Db), changes)


def _name(invariant: Invariant) -> str:
    return str(getattr(invariant, "__name__", type(invariant).__name__))


def _broken(invariant: Invariant) -> Violation:
    rule = _name(invariant)
    summary = (inspect.getdoc(invariant) or "").partition("\n")[0]
    return Violation(rule, summary or f"{rule} does not hold")
