"""Rulings for callers: finding the one for a call that is sent again, and giving it to a host."""

from collections.abc import Iterable

from sqlalchemy import Connection

from stategate import journal
from stategate.errors import InputError, StategateError
from stategate.gate import events as e
from stategate.gate.fold import after, begin
from stategate.gate.rulings import Followed, Ruling, ended_before, fingerprint, out_of_turn
from stategate.gate.run import Run
from stategate.gate.signals import Propose
from stategate.journal import Entry
from stategate.jsondata import Json, size_of
from stategate.masking import masked

_MOST_BYTES = 32 * 1024  # of a result in Temporal's history
MADE_BEFORE = "this same call was made before; to make it once more, give it a key"


class KeyReused(InputError):
    def __init__(self, key: str | None) -> None:
        super().__init__(f"the key {key!r} was used for another call: give each its own")


def repeated(run: Run, proposal: Propose) -> Ruling | None:
    """Without a key, a write or an effect that equals the last one is that one, sent again."""
    last = run.call if run.call and not run.call.is_over else run.last_change
    if proposal.key or not last or not is_same(last, proposal):
        return None
    offered = list(run.offer.tools) if run.offer else []
    outcome = run.ended and run.ended.outcome
    reason = "; ".join(filter(None, (last.now.reason, MADE_BEFORE)))
    now = {"offered": offered, "state": run.state, "outcome": outcome, "reason": reason}
    return last.now.model_copy(update=now) if last.is_over else last.now


def is_same(call: Followed, proposal: Propose) -> bool:
    return call.fingerprint == fingerprint(proposal.tool, proposal.arguments)


def first_ruling(call: Followed, proposal: Propose) -> Ruling | None:
    if call.fingerprint and not is_same(call, proposal):
        raise KeyReused(proposal.key)
    return call.first


def followed(entries: Iterable[Entry], key: str | None) -> tuple[Followed | None, Run]:
    """The call with this key as it stands after these entries, and the run."""
    found, run = None, None
    for entry in entries:
        if (event := entry.event) is None:
            raise StategateError("this run's journal has been erased")
        run = begin(event, entry.at) if isinstance(event, e.Started) else run
        run = after(run, event, entry.at) if run else None
        if run and run.call and run.call.now.key == key:
            found = run.call
        elif run and key and isinstance(event, e.Ignored) and event.key == key:
            found = Followed("", "", out_of_turn(event, run.state)).at_rest(run.state, is_over=True)
    if run is None:
        raise StategateError("this run's journal has no beginning: run `stategate verify`")
    return found, run


def entries_for(connection: Connection, name: str, key: str | None) -> list[Entry]:
    """A run's chain. After a reset, the fork on which the call with this key first committed."""
    row = journal.find_run(connection, name)
    heads = journal.heads_of(connection, row.id) if key else []
    forks = (list(journal.chain(connection, row.id, head)) for head in heads if len(heads) > 1)
    committed = [each for each in forks if (call := followed(each, key)[0]) and call.commit]
    if committed:
        return min(committed, key=lambda entries: entries[-1].at)
    return list(journal.chain(connection, row.id, row.head))


def after_the_end(entries: Iterable[Entry], proposal: Propose) -> Ruling:
    """For a call to a run whose workflow has closed."""
    call, run = followed(entries, proposal.key)
    if call and (first := first_ruling(call, proposal)):
        return first
    if not run.ended and (call or repeated(run, proposal)):
        raise InputError("the run was terminated with this call under way: see `stategate why`")
    outcome = run.ended.outcome if run.ended else "cancelled"
    return repeated(run, proposal) or ended_before(proposal.key or "", run.state, outcome)


def for_history(ruling: Ruling, run: Run) -> Json:
    """Temporal keeps what it is handed, so that gets no sensitive value and no large result."""
    data: Json = {"result": ruling.result, "facts": ruling.facts, "reason": ruling.reason}
    shown = masked(data, run.secrets)
    if size_of(shown) > _MOST_BYTES:
        shown |= {"result": None, "facts": {}}
    return ruling.model_copy(update=shown | {"abridged": shown != data}).model_dump(mode="json")


def in_full(entries: Iterable[Entry], abridged: Ruling) -> Ruling:
    call, _ = followed(entries, abridged.key)
    if call is None:
        return abridged
    whole = call.first if call.first and call.first.verdict == abridged.verdict else call.now
    reason = abridged.reason if MADE_BEFORE in (abridged.reason or "") else whole.reason
    data = {"result": whole.result, "facts": whole.facts, "reason": reason}
    return abridged.model_copy(update=data | {"abridged": False})
