"""What one small refund of three model turns leaves in Temporal and writes to the database."""

from collections import Counter
from contextlib import closing

from sqlalchemy import Connection, event
from temporalio.api.enums.v1 import EventType

from benchmarks.scale.agents import REFUNDS
from benchmarks.scale.rig import Rig, Row
from stategate.deploying import deploy
from stategate.journal import count_in, find_run
from stategate.runtime.worker import agent_worker
from stategate.storage import Database
from stategate.storage.schema import journal
from stategate.testing.scripted import Move, ScriptedModel, Turn, call

_KINDS = {
    "Activities": EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED,
    "Local activities": EventType.EVENT_TYPE_MARKER_RECORDED,
    "Upserts": EventType.EVENT_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES,
}


def three_turns(turn: Turn) -> Move:
    if "fetch_ticket_details" in turn.tools:
        return call("fetch_ticket_details")
    if "query_ledger" in turn.tools:
        return [call("query_ledger"), call("check_policy_limits")]
    return call("execute_refund", amount="42.50", reason="It arrived broken.")


async def measure(rig: Rig, runs: int = 3) -> list[Row]:
    rows: list[Row] = []
    with ScriptedModel(three_turns) as server, closing(Database(rig.url)) as database:
        database.migrate(*(agent.tools.metadata for agent in REFUNDS.values()))
        deployment = deploy(REFUNDS.values(), database, model=server.model())
        written = _count_writes(database)
        async with agent_worker(rig.client, deployment, rig.queue):
            for mode, agent in REFUNDS.items():
                found = []
                for ticket in rig.tickets(runs):
                    written.clear()
                    await rig.refund(agent, ticket)
                    found.append(await _history(rig, ticket) | _journal(database, ticket) | written)
                # A starved machine adds retries, which are not the run's own cost.
                rows.append({"Mode": mode, **min(found, key=lambda each: each["Events"])})
    return rows


def _count_writes(database: Database) -> Counter[str]:
    counts: Counter[str] = Counter()

    def executed(_connection: object, _cursor: object, statement: str, *_: object) -> None:
        counts["Write statements"] += statement.startswith(("INSERT", "UPDATE", "DELETE"))

    event.listen(database.engine, "after_cursor_execute", executed)
    event.listen(database.engine, "commit", lambda _: counts.update(["Transactions"]))
    return counts


async def _history(rig: Rig, workflow_id: str) -> dict[str, int]:
    events = (await rig.client.get_workflow_handle(workflow_id).fetch_history()).events
    kinds = Counter(each.event_type for each in events)
    size = {"Events": len(events), "History bytes": sum(each.ByteSize() for each in events)}
    return size | {name: kinds[kind] for name, kind in _KINDS.items()}


def _journal(database: Database, workflow_id: str) -> dict[str, int]:
    """Bytes are those of all columns as text, without indexes."""

    def read(connection: Connection) -> dict[str, int]:
        of_run = journal.c.run_id == find_run(connection, workflow_id).id
        rows = connection.execute(journal.select().where(of_run)).all()
        size = sum(len(str(value).encode()) for row in rows for value in row)
        entries = sum(count_in(row.kind) for row in rows)
        return {"Journal entries": entries, "Journal bytes": size}

    return database.read(read)
