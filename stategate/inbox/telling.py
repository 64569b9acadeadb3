"""What has happened to a run, in a supervisor's words."""

from typing import NamedTuple

from stategate.gate.sentence import sentence
from stategate.gate.wording import denial_plainly
from stategate.inbox.case import Case

DEEDS = {
    "approve": "approved {}",
    "reject": "rejected {}",
    "revise": "sent {} back",
    "edit": "edited {}",
    "resume": "resumed {}",
    "stop": "stopped {}",
    "reveal": "revealed its values",
    "arrived": "confirmed that {} arrived",
    "not_arrived": "reported that {} did not arrive",
    "close": "closed {}",
    "expire": "let {} expire",
}
_NEXT = {
    "resume": "It has run out of something since, and waits.",
    "reconcile": "It is not known whether it went through.",
    "approve": "A new request waits below.",
}


class Banner(NamedTuple):
    tone: str  # good, warn, bad or plain
    headline: str
    detail: str = ""  # it holds users' text


def banner(case: Case, visitor: str) -> Banner | None:
    last = next((x for x in reversed(case.answers) if x.did not in ("reveal", "expire")), None)
    who = "You" if last and last.by == visitor else last and last.by.title()
    deed = f"{who} {DEEDS[last.did].format(case.object_of(last, 'this'))}" if last else ""
    if case.run.ended:
        tone, joint, what, detail = _ending(case, last.did if last else "")
        return Banner(tone, f"{deed}, {joint} {what}." if deed else f"{what.capitalize()}.", detail)
    if not last:
        return None
    if case.waits_for == "approve" and last.subject == case.subject:
        return Banner("plain", f"{deed}.", "It needs another approver.")
    if case.waits_for:
        return Banner(
            "plain" if case.waits_for == "approve" else "warn", f"{deed}.", _NEXT[case.waits_for]
        )
    if not (case.run.listening_until or case.run.offer):
        return Banner("plain", f"{deed}.", "It is under way.")
    goes_on = "The conversation goes on."
    if last.did != "approve" or any(x.status != "delivered" for x in case.run.effects):
        return Banner("plain", f"{deed}.", goes_on)
    if _was_done(case):
        return Banner("good", f"{deed}, and it was {_done_as(case)}.", goes_on)
    return Banner("bad", f"{deed}, but it was not {_done_as(case)}.", goes_on)


def _ending(case: Case, did: str) -> tuple[str, str, str, str]:
    run = case.run
    outcome, reason = (run.ended.outcome, run.ended.reason) if run.ended else ("", "")
    done = _done_as(case)
    if outcome == "incomplete":
        is_open = case.waits_for == "close"
        what = "it is half done, and needs somebody" if is_open else "it stays half done"
        return "bad" if is_open else "plain", "but" if is_open else "and", what, reason
    if outcome == "reversed":
        return "warn", "but", f"it was not {done}: it failed, and all was undone", reason
    if did == "stop" and run.commits:
        return "plain", "and", "what was done before stands", ""
    is_ours = _was_done(case) if run.last_asked else outcome == "committed"
    if outcome in ("committed", "completed") and is_ours:
        return "good", "and", f"it was {done}", ""
    if outcome == "committed" and (instead := _done_instead(case)):
        return "warn", "and", "something else was done instead, which needed no approval", instead
    if outcome == "completed" and did not in ("approve", "reject"):
        return "plain" if run.last_asked else "good", "and", "it has finished with no change", ""
    if did in ("reject", "stop"):
        return "plain", "and", f"it was not {done}", ""
    if outcome == "expired":
        return "warn", "but", f"time ran out, so it was not {done}", reason
    return "bad", "but", f"it was not {done}", denial_plainly(run.fatal) if run.fatal else reason


def _done_as(case: Case) -> str:
    return (case.run.last_asked and case.run.last_asked.done_as) or "done"


def _was_done(case: Case) -> bool:
    """Of the last request. In a longer run, neither the outcome nor another commit says so."""
    asked = case.run.last_asked and case.run.last_asked.id
    if any(x.kind == "committed" and x.request == asked for x in case.events):
        return True
    return any(  # an answer has nothing to commit
        x.kind == "settled" and (x.request, x.event) == (asked, "approve") and not run.staged
        for run, x in case.steps()
    )


def _done_instead(case: Case) -> str:
    """What was committed after the last request, as when a smaller refund needs no review."""
    later = [
        run
        for run, x in case.steps()
        if x.kind == "committed" and not x.compensates and run.requests == case.run.requests
    ]
    rules = case.rules
    return "; ".join(sentence(rules, x, case.mask) if rules else "see its journal" for x in later)
