"""Walking a graph's paths, shortest first."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from heapq import heappop, heappush
from itertools import count, islice

from stategate.graph.guards import Guard
from stategate.graph.rules import Edge, fact_of
from stategate.graph.tools import info_of
from stategate.proof.monitors import Final
from stategate.proof.paths import Paths
from stategate.proof.solver import Claims, connected
from stategate.proof.symbols import Scope
from stategate.proof.worlds import World

_MOST_VARIANTS = 8  # of one key; past that, only what all of them claim is kept
_MOST_LOOSE_WORLDS = 100_000
_MOST_EXACT_WORLDS = 3_000


class TooLarge(Exception):
    """The search was given up, so it shows nothing."""


def all_worlds(paths: Paths) -> Iterator[World]:
    """Loose worlds that together cover every point of every run, however long.

    A world is left out only if another with its key claims no more. That is a fixpoint, and it is
    reached because there are finitely many keys and claims.
    """
    live = _live_scopes(paths)
    variants: dict[Hashable, list[Claims]] = defaultdict(list)
    joined: set[Hashable] = set()

    def admit(world: World) -> World | None:
        scopes = live[world.state, world.is_staged]
        claims = connected(
            world.claims, scopes | {world.suspect.call.scope} if world.suspect else scopes
        )
        known = variants[world.key]
        if any(each <= claims for each in known):
            return None
        if len(known) >= _MOST_VARIANTS or world.key in joined:
            joined.add(world.key)
            claims = claims.intersection(*known)
            known.clear()
        known.append(claims)
        return replace(world, claims=claims)

    for number, world in enumerate(_walk(paths, admit)):
        if number > _MOST_LOOSE_WORLDS:
            raise TooLarge
        yield world


def breaches(paths: Paths, visits: int, until: int) -> Iterator[World]:
    """Exact paths that break the promise, among the first few to reach each key.

    It gives up once the solver's effort has passed `until`.
    """
    seen: Counter[Hashable] = Counter()

    def admit(world: World) -> World | None:
        suspect = world.suspect and (world.suspect.edge, world.suspect.is_bad)
        key = replace(world, suspect=None).key, suspect
        seen[key] += 1
        return world if seen[key] <= visits or world.mark is Final.BROKEN else None

    for world in islice(_walk(paths, admit), _MOST_EXACT_WORLDS):
        if world.mark is Final.BROKEN:
            yield world
        elif paths.solver.effort > until:
            return


def _walk(paths: Paths, admit: Callable[[World], World | None]) -> Iterator[World]:
    order = count()
    queue = [(0, next(order), paths.start())]
    while queue:
        world = heappop(queue)[2]
        if world.mark is Final.KEPT or (admitted := admit(world)) is None:
            continue
        yield admitted
        if admitted.mark is not Final.BROKEN:
            for each in paths.after(admitted):
                heappush(queue, (each.length, next(order), each))


def _live_scopes(paths: Paths) -> dict[tuple[str, bool], set[Scope]]:
    """By state, and by whether something is staged, the facts that may yet be asked about."""
    rules, latest = paths.rules, paths.theory.latest

    def read_on(edge: Edge) -> set[Scope]:
        guards: list[Guard] = [*edge.guards, *paths.monitor.conditions.get(edge.tool, ())]  # type: ignore[arg-type]
        parameters = [each for guard in guards for each in guard.parameters]
        tools = [edge.tool, *(info_of(p.fetched.read) for p in parameters if p.fetched)]
        kinds = [p.type for p in parameters if p.source == "fact"]
        kinds += [bound.fact for tool in tools if tool for bound in tool.bound.values()]
        origins = edge.tool.origins.values() if edge.tool else ()
        kinds += [each for origin in origins for each in origin.sources if isinstance(each, type)]
        return {latest[kind.__name__].scope for kind in kinds if kind.__name__ in latest}

    live: dict[str, set[Scope]] = {name: set() for name in rules.nodes}
    again: set[Scope] = set()  # a recheck or an edit asks the guards of an earlier transition
    for edge in rules.edges:
        live[edge.source] |= read_on(edge)
        if edge.tool and edge.tool.kind != "read":
            again |= read_on(edge)

    def carried(edge: Edge) -> set[Scope]:
        fact = fact_of(edge.tool) if edge.tool and edge.tool.kind != "effect" else None
        return live[edge.target] - {latest[fact.__name__].scope} if fact else live[edge.target]

    while not all(carried(edge) <= live[edge.source] for edge in rules.edges):
        for edge in reversed(rules.edges):
            live[edge.source] |= carried(edge)
    return {
        (name, is_staged): scopes | again
        if is_staged or rules.nodes[name].edge("approve")
        else scopes
        for name, scopes in live.items()
        for is_staged in (False, True)
    }
