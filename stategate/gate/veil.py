"""What an approver may see. A model cannot hide one value by making it another field's secret."""

import re
from collections.abc import Iterator, Set
from decimal import Decimal

from pydantic import ValidationError

from stategate.gate.bindings import class_for, without_stand_ins
from stategate.gate.changes import paths_in
from stategate.gate.events import Allowed
from stategate.gate.run import Run
from stategate.graph.markers import Sensitive, leaves, sensitive_fields
from stategate.graph.rules import Rules
from stategate.graph.sentences import parts_of
from stategate.graph.values import restored
from stategate.masking import Mask

_ACCOUNT = re.compile(r"(\D*\d){6}")  # in a sentence, such a secret is no coincidence


def veil(rules: Rules | None, run: Run) -> Mask:
    """Logs and notices mask each secret wherever it stands. This spares what is in the open."""
    if not run.secrets:
        return Mask(())
    calls = [each.call for each in run.staged] or [*filter(None, [run.last])]
    given = [leaf for call in calls for leaf in _arguments(rules, call)]
    shown = {str(value) for _, value, is_secret, _ in given if not is_secret}
    shown |= set(_facts_told(rules, run))
    # The rows that are touched stay in view, unless it takes the secret to find them.
    rows = [[change.key, change.before] for change in run.staged_changes]
    shown |= {str(value) for _, value in paths_in(rows) if not _ACCOUNT.match(str(value))}
    # A bound number may be a copy of a sensitive one.
    chosen = [x for _, x, hides, is_bound in given if _is_number(x) and not (hides or is_bound)]
    spared, amounts = set(map(str, chosen)), [text for x in chosen for text in (str(x), f"{x:,}")]
    spared |= {x for x in run.chosen_secrets if any(_gives_away(each, x) for each in shown)}
    places = {(name, str(value)) for name, value, is_secret, _ in given if is_secret}
    # Nor may another spelling of a secret hide any of that.
    in_view = [*shown, *(f"{x:,}" for _, x, hides, _ in given if _is_number(x) and not hides)]
    made_up = run.chosen_secrets - spared
    verbatim = set(made_up if _hides_more(made_up, in_view) else ())
    secrets = set(run.secrets) - spared
    if _hides_more(secrets, amounts):
        verbatim |= {each for each in secrets if _hides_more({each}, amounts)}
    return Mask(secrets, places=places, verbatim=verbatim)


def _hides_more(secrets: Set[str], texts: list[str]) -> bool:
    return bool(texts and Mask(secrets)(texts) != Mask(secrets, verbatim=secrets)(texts))


def _arguments(rules: Rules | None, call: Allowed) -> Iterator[tuple[str, object, bool, bool]]:
    """Each plain value with its field's name, and whether it is `Sensitive`, and bound."""
    if rules is None or call.tool not in rules.tools:
        return
    info = rules.tools[call.tool]
    try:
        typed = restored(
            class_for(info.tool, call.takes), without_stand_ins(call.arguments, call.takes)
        )
    except ValidationError:  # the tool has changed, and the call has yet to be judged again
        return
    for path, value, markers in leaves(typed):
        if value != "":
            yield path.rpartition(".")[2], value, Sensitive in markers, path in info.bound


def _facts_told(rules: Rules | None, run: Run) -> Iterator[str]:
    """The open values that the calls' sentences take from facts."""
    calls = [(x.call, x.facts) for x in run.staged] or [(x, run.facts) for x in [run.last] if x]
    for call, facts in calls:
        if rules is None or call.tool not in rules.tools:
            continue
        for _, name in parts_of(rules.tools[call.tool].tool.reads_as or ""):
            fact, _, field = (name or "").rpartition(".")
            if fact in facts and field not in sensitive_fields(rules.facts[fact]):
                yield str(facts[fact].value.get(field))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal)


def _gives_away(shown: str, secret: str) -> bool:
    return secret in shown and (secret == shown or " " not in shown or not _ACCOUNT.match(secret))
