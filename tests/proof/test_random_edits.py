"""The comparison against exhaustive execution, on seeded random edits of random graphs."""

from collections import Counter
from itertools import product
from random import Random

from stategate import Agent, Budget
from stategate.gate import events as e
from stategate.gate.fold import begin
from stategate.graph.faults import find_faults
from stategate.graph.rules import Rules
from stategate.proof.comparison import Version, compare
from tests.proof.exhaustive import BITS, NOW, _after, _ways_on
from tests.proof.graphs import graph_of
from tests.proof.test_random_graphs import PARTS, random_graph, random_short_graph


def deeds(rules, most=2):
    """For each world and each short list of changes, the least that it can have asked of people."""
    found = {}
    for given, seen in product(BITS, BITS):
        started = e.Started(
            run_id="r",
            workflow_id="w",
            agent="a",
            graph=rules.version,
            state=rules.initial,
            fact="Given",
            input={"n": given},
            limits=Budget(hops=1000),
        )
        stack, met = [(begin(started, NOW), (started,), (), 0)], set()
        while stack:
            run, events, done, people = stack.pop()
            if isinstance(events[-1], e.Moved):
                if (key := (run.state, done, people, frozenset(run.facts))) in met:
                    continue
                met.add(key)
            found[given, seen, done] = min(people, found.get((given, seen, done), people))
            for more in _ways_on(rules, run, events):
                if all(_is_plain(each, seen) for each in more):
                    then = (*done, *filter(None, map(_deed, more)))
                    asked = run.request.asked if isinstance(more[0], e.Settled) else None
                    weight = (1 if asked.confirmation else 2) if asked else 0
                    if sum(each != "commit" for each in then) <= most:
                        step = _after(run, more), (*events, *more), then, max(people, weight)
                        stack.append(step)
    return found


def _is_plain(event, seen):
    """The world stays as it is, no limit is reached, and people say yes."""
    if isinstance(event, e.Looked | e.Performed):
        return event.result == {"n": seen} or event.tool in ("pay", "say")
    if isinstance(event, e.Answered | e.Settled):
        return "approve" in (getattr(event, "verdict", ""), getattr(event, "event", ""))
    return not isinstance(event, e.Denied | e.Ended | e.Doubted)


def _deed(event):
    if isinstance(event, e.Allowed) and event.by != "recheck" and event.tool not in (None, "see"):
        return event.tool, event.arguments["n"]
    return "commit" if isinstance(event, e.Committed) else None


def edit_of(folder, dice, make):
    """A graph, and the same with one line taken from another."""
    while True:
        lines, others = (make(dice).partition("promises")[0].split("\n") for _ in range(2))
        place = dice.randrange(min(len(lines), len(others)))
        edited = [*lines[:place], others[place], *lines[place + 1 :]]
        if edited == lines or len(lines) != len(others):
            continue
        graphs = [graph_of(folder, PARTS, "\n".join(each)) for each in (lines, edited)]
        if not any(find_faults(Rules(each)) for each in graphs):
            return graphs, (lines, edited[place])


def tally_of(folder, seeds):
    tally = Counter()
    for seed in seeds:
        graphs, shown = edit_of(folder, Random(seed), (random_graph, random_short_graph)[seed % 2])
        old, new = (Version(Agent(name="a", graph=each, instructions="")) for each in graphs)
        found, was, now = compare(old, new), deeds(old.rules), deeds(new.rules)
        for wide, narrow, sure, unsure in (
            (now, was, found.loosenings, found.possible_loosenings),
            (was, now, found.tightenings, found.possible_tightenings),
        ):
            is_wider = any(people < narrow.get(key, 3) for key, people in wide.items())
            assert sure or unsure or not is_wider, (seed, shown)
            tally[is_wider, "shown" if sure else "unknown" if unsure else "ruled out"] += 1
    return tally


def test_nothing_that_a_run_shows_is_ruled_out(tmp_path):
    tally = tally_of(tmp_path, range(8))
    assert tally[True, "shown"] >= 3
    assert tally[False, "ruled out"] >= 3  # it is not safe merely by doubting everything
