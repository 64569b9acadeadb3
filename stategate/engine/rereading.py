"""Facts as they are now, for a decision that is made again.

The database is read in the transaction. The outside is not: what is wanted from there is noted,
read in steps of its own, and found among the run's readings when the transaction starts again.
"""

from dataclasses import replace

from stategate.agent.agent import Body
from stategate.engine import bodies
from stategate.engine.step import Step
from stategate.engine.workspace import Workspace
from stategate.errors import Refusal
from stategate.gate import events as e
from stategate.gate.fold import RECENT
from stategate.gate.run import Known, Passed
from stategate.gate.way import renumbered, with_results
from stategate.graph.markers import marks
from stategate.graph.tools import ToolInfo
from stategate.jsondata import Json, canonical
from stategate.storage import Database
from stategate.storage.threads import on_the_loop
from stategate.text import clip


class Rereader:
    def __init__(self, step: Step, workspace: Workspace) -> None:
        self._step, self._workspace = step, workspace
        self._answers: dict[str, e.Looked] = {}
        self._wanted: dict[str, e.Reading] = {}
        self._secrets: tuple[str, ...] = ()

    @property
    def outdated(self) -> e.Outdated | None:
        """If there is any, nothing that was decided with this reader counts."""
        readings = tuple(self._wanted.values())
        return e.Outdated(readings=readings, secrets=self._secrets) if readings else None

    def look(self, passed: Passed, tool: ToolInfo, arguments: Json) -> e.Looked:
        """For one of the decision's guards."""
        return self._read(passed, passed.facts, tool, arguments, (), is_guards=True)

    def facts_for(self, passed: Passed, body: Body) -> dict[str, Known]:
        """For a staged write, so that it does not compute a new balance from an old one."""
        return self._taken(passed, passed.facts, body, (), is_guards=False)

    def _taken(
        self,
        passed: Passed,
        facts: bodies.Facts,
        body: Body,
        trail: tuple[str, ...],
        *,
        is_guards: bool,
    ) -> dict[str, Known]:
        rules, results = self._step.rules, self._workspace.results
        taken = {
            name: known
            for name, known in with_results(facts, results).items()
            if name in body.facts
        }
        for name, known in taken.items():
            tool = rules.tools.get(str(known.source and known.source.tool))
            if (
                known.source
                and tool
                and name not in trail
                and known.can_be_read_again(rules.facts[name])
            ):
                arguments = renumbered(tool, known.source.arguments, results)
                looked = self._read(passed, facts, tool, arguments, trail, is_guards=is_guards)
                if looked.result is None:
                    raise Refusal(looked.refusal)
                self._secrets += looked.secrets
                if looked.result != known.value:
                    self._step.add(looked.model_copy(update={"for_body": True}))
                taken[name] = replace(known, value=looked.result)
        return taken

    def _read(
        self,
        passed: Passed,
        facts: bodies.Facts,
        tool: ToolInfo,
        arguments: Json,
        trail: tuple[str, ...],
        *,
        is_guards: bool,
    ) -> e.Looked:
        step, name = self._step, tool.result.__name__ if tool.result else ""
        earlier, known = _earlier(passed, facts, tool, arguments)
        if (body := bodies.body_for_call(step, tool)).subagent:
            has_expired = known and tool.result and known.has_expired(tool.result, step.run.now)
            expired = {"result": None, "refusal": f"{name} has expired"}
            return earlier.model_copy(update=expired) if has_expired else earlier
        then = {**facts, **known.beside} if known else facts
        try:
            taken = self._taken(passed, then, body, (*trail, name), is_guards=is_guards)
            given = {name: each.value for name, each in taken.items()}
            if body.uses_db:
                return self._read_inside(tool, arguments, taken, given)
        except Refusal as refusal:
            return e.Looked(tool=tool.name, arguments=arguments, refusal=clip(str(refusal), 500))
        reading = e.Reading(tool=tool.name, arguments=arguments, given=given)
        if answer := self._read_already(reading):
            return answer
        is_same = known is not None and all(
            then[name].value == each for name, each in given.items()
        )
        # A read through a `Database` is of the tables, but cannot join the transaction.
        is_of_tables = Database in body.parameters.values()
        if known and is_same and not (is_guards and (is_of_tables or self._is_stale(known, tool))):
            return earlier
        # What it is worked out from keeps changing, and only here are those rows held still.
        is_overtaken = any(
            (x.tool, x.arguments) == (tool.name, arguments) for x in step.run.readings
        )
        if known and not is_same and (body.local or is_overtaken):
            return self._work_out(tool, body, reading, taken)
        self._wanted[reading.model_dump_json()] = reading
        return earlier

    def _work_out(
        self, tool: ToolInfo, body: Body, reading: e.Reading, taken: bodies.Facts
    ) -> e.Looked:
        key, asked = reading.model_dump_json(), reading.model_dump(exclude={"given"})
        if key not in self._answers:
            try:
                with bodies.unfit_data_refused():
                    call = bodies.typed_call(tool, reading.arguments)
                    fact = bodies.checked(
                        tool, on_the_loop(bodies.call_outside(self._step, body, call, facts=taken))
                    )
                self._answers[key] = e.Looked(**asked, result=bodies.recorded(fact), **marks(fact))
            except Refusal as refusal:
                self._answers[key] = e.Looked(**asked, refusal=clip(str(refusal), 500))
        return self._answers[key]

    def _read_inside(
        self, tool: ToolInfo, arguments: Json, taken: bodies.Facts, given: Json
    ) -> e.Looked:
        key = canonical([tool.name, arguments, given, len(self._workspace.changes)])
        if key not in self._answers:
            fact = self._workspace.read(tool, arguments, taken)
            self._answers[key] = e.Looked(
                tool=tool.name, arguments=arguments, result=bodies.recorded(fact), **marks(fact)
            )
        return self._answers[key]

    def _read_already(self, reading: e.Reading) -> e.Looked | None:
        run, wanted = self._step.run, (reading.tool, reading.arguments, reading.given)
        is_recent = run.read_at is not None and run.now - run.read_at <= RECENT
        found = (each for each in run.readings if (each.tool, each.arguments, each.given) == wanted)
        answer = next(found, None) if is_recent else None
        return answer and answer.model_copy(update={"given": None, "kept": True})

    def _is_stale(self, known: Known, tool: ToolInfo) -> bool:
        run = self._step.run
        has_waited = known.waits != run.waits or run.now - known.at > RECENT
        return has_waited or bool(tool.result and known.has_expired(tool.result, run.now))


def _earlier(
    passed: Passed, facts: bodies.Facts, tool: ToolInfo, arguments: Json
) -> tuple[e.Looked, Known | None]:
    """What the same read gave for the first decision, and when."""
    asked: Json = {"tool": tool.name, "arguments": arguments, "kept": True}
    for each in passed.looked:
        if (each.tool, each.arguments) == (tool.name, arguments):
            known = Known(each.result or {}, passed.at, waits=passed.waits)
            return e.Looked(**asked, result=each.result, refusal=each.refusal), known
    for known in facts.values():
        if known.source and (known.source.tool, known.source.arguments) == (tool.name, arguments):
            return e.Looked(**asked, result=known.value), known
    return e.Looked(**asked, refusal=f"{tool.name} has no current answer to this"), None
