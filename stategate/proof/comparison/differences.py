"""From two versions to their comparison."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from stategate.agent.agent import body_for
from stategate.proof.comparison.lockstep import Lockstep
from stategate.proof.comparison.promises import weaker_promises
from stategate.proof.comparison.report import Comparison, Difference
from stategate.proof.comparison.runs import Runs
from stategate.proof.comparison.settings import laxer_settings
from stategate.proof.comparison.suspicions import Suspicion
from stategate.proof.comparison.tools import laxer_classes
from stategate.proof.comparison.versions import Pair, Version

_TRAILS = 3  # that are tried for one suspicion, since the shortest may be a dead end
_Found = tuple[Difference, bool]  # and whether it is established


def compare(old: Version, new: Version) -> Comparison:
    looser, tighter = (
        list(_beyond(each)) for each in (Pair(new, old, True), Pair(old, new, False))
    )

    def those(found: list[_Found], is_established: bool) -> tuple[Difference, ...]:
        return tuple(each for each, is_sure in found if is_sure == is_established)

    return Comparison(
        those(looser, True), those(tighter, True), those(looser, False), those(tighter, False)
    )


def _beyond(pair: Pair) -> Iterator[_Found]:
    lockstep, runs = Lockstep(pair), Runs(pair)
    suspicions = [
        *lockstep.suspicions,
        *laxer_classes(pair),
        *laxer_settings(pair),
        *weaker_promises(pair, lockstep.states),
    ]
    alike: dict[str, list[Suspicion]] = {}
    for each in suspicions:
        alike.setdefault(each.what, []).append(each)
    for same in alike.values():
        trails = ((e, e.trail if e.tool is None else lockstep.trails.get(e.tool)) for e in same)
        tried = (runs.showing(each, trail) for each, trail in trails if trail is not None)
        shown = next(filter(None, islice(tried, _TRAILS)), None)
        yield (shown, True) if shown else (Difference(_told(same[0])), same[0].is_certain)
    yield from _of_subagents(pair)


def _told(suspicion: Suspicion) -> str:
    unclear = "; ".join(suspicion.unclear)
    return f"{suspicion.what} (not understood: {unclear})" if unclear else suspicion.what


def _of_subagents(pair: Pair) -> Iterator[_Found]:
    for wide, narrow in pair.tools:
        mine = body_for(pair.wide.agent.tools.bodies, wide.tool)
        theirs = body_for(pair.narrow.agent.tools.bodies, narrow.tool)
        if not (mine and mine.subagent):
            continue
        if not (theirs and theirs.subagent):
            yield (
                Difference(pair.change(f"the subagent of {wide.name}", mine.subagent.name, None)),
                True,
            )
            continue
        if mine.share > theirs.share:
            yield (
                Difference(pair.change(f"the share of {wide.name}", mine.share, theirs.share)),
                True,
            )
        inner = replace(pair.wide, agent=mine.subagent), replace(pair.narrow, agent=theirs.subagent)
        for each, is_sure in _beyond(Pair(*inner, pair.is_wide_new)):
            yield replace(each, what=f"in the subagent {mine.subagent.name}, {each.what}"), is_sure
