import io
import json
from datetime import timedelta

import pytest
from sqlalchemy import text

from stategate import InputError
from stategate.audit import explain
from stategate.audit.pruning import prune
from stategate.audit.verification import verify
from stategate.memory.erasure import forget
from stategate.storage import schema
from stategate.testing.bench import Bench, BenchRun
from stategate.testing.scripted import InProcessModel, call
from tests.audit.office import errand, refund_run, reset, rewrite, sql
from tests.shop import open_ticket, refunding
from workflows.refund import refund

JOURNAL, RECEIPTS = "stategate_journal", "stategate_receipts"
DAY = timedelta(days=1)


def checked(bench, checkpoint=None, *statements):
    """The report after some SQL, which is rolled back."""

    def check(connection):
        for statement in statements:
            connection.execute(text(statement))
        return verify(connection, checkpoint)

    return bench.database.rehearse(check)


def found(bench, *statements, checkpoint=None):
    findings = checked(bench, checkpoint, *statements).findings
    return "; ".join(f"{each.seq} {each.problem}" for each in findings)


def checkpoint_of(bench):
    file = io.StringIO()
    bench.database.read(lambda c: verify(c, write_to=file))
    return file.getvalue().splitlines()


def test_forks_tombstones_and_waiting_runs_are_sound(bench):
    paid = refund_run(bench, 1, "20.00")
    refund_run(bench, 2)
    errand(bench, call("send", card="4111"), user="ada")
    before = checkpoint_of(bench)
    reset(bench, paid, 1, "30.00")
    erased = forget(bench.database, "ada", journal=True).journal_entries
    report = checked(bench, before)
    assert report.findings == []
    assert (report.runs, report.receipts, report.forked, report.compared) == (3, 2, 1, 3)
    assert report.erased == erased > 0
    assert found(bench, f"DELETE FROM {RECEIPTS}").count("receipt was removed") == 2


def test_the_first_step_that_was_changed_or_removed_is_named(bench):
    refund_run(bench, 1).approve("dana")
    *_, before_last, last = sorted(row.seq for row in bench.rows(schema.journal))
    for column in schema.journal.c.keys()[1:]:
        value = {"seq": 99, "version": 0, "at": "'2001-01-01 00:00:00'"}.get(column, "'x'")
        told = found(bench, f"UPDATE {JOURNAL} SET {column} = {value} WHERE seq = 5")
        assert ("5 was removed" if column == "run_id" else "5 was changed") in told, column
    for where, first in [("seq = 1", 1), ("seq IN (5, 7, 12)", 5), ("seq > 7", 10), ("seq > 0", 1)]:
        assert found(bench, f"DELETE FROM {JOURNAL} WHERE {where}").startswith(
            f"{first} was removed"
        )
    assert found(bench, f"UPDATE {JOURNAL} SET body = NULL WHERE seq = 2") == "2 was changed"
    back = (
        f"UPDATE stategate_runs SET head = (SELECT hash FROM {JOURNAL} WHERE seq = {before_last})"
    )
    assert found(bench, back).startswith(f"{last} was added")
    assert "stategate_runs was removed" in found(bench, "DELETE FROM stategate_runs")
    for column in ("workflow_id", "agent", "user_id", "state", "outcome"):
        assert f"its {column} " in found(bench, f"UPDATE stategate_runs SET {column} = 'x'")
    assert found(bench) == ""


def test_receipts_and_commits_are_compared_both_ways(bench):
    refund_run(bench, 1).approve("dana")
    assert "receipt was removed" in found(bench, f"DELETE FROM {RECEIPTS}")
    for change in (
        *("digest = 'x'", "changes = '[]'", "changes = '{'", "effects = '[{}]'", "version = 7"),
        *("approvers = '[\"eve\"]'", "at = '2001-01-01 00:00:00'"),
    ):
        assert "differs from receipt 1" in found(bench, f"UPDATE {RECEIPTS} SET {change}"), change
    rest = "version, digest, changes, effects, approvers, at"
    for key in ("run_id, 2", "'other', 2"):
        forged = f"INSERT INTO {RECEIPTS} SELECT {key}, {rest} FROM {RECEIPTS}"
        assert "receipt 2 has no commit" in found(bench, forged)


def test_garbage_in_any_column_is_a_finding_and_never_a_crash():
    bench = Bench()
    refund_run(bench, 1, "20.00")
    bench.now += 2 * DAY
    prune(bench.database, bench.now, bench.now, {})
    refund_run(bench, 2, "20.00")
    before = checkpoint_of(bench)
    for table in (schema.journal, schema.receipts, schema.runs, schema.pruned):
        for column in table.c:
            for garbage in ("x'ff00'", "CAST(x'c328' AS TEXT)", "-1.5", "'[[['"):
                change = f'UPDATE {table.name} SET "{column.name}" = {garbage} WHERE rowid = 1'
                told = found(bench, change, checkpoint=before)
                if table in (schema.journal, schema.receipts) and column.name != "id":
                    assert told, change


def test_a_time_that_python_lacks_is_a_finding(postgresql_url):
    bench = Bench(postgresql_url)
    refund_run(bench, 1, "20.00")
    assert found(bench, f"UPDATE {JOURNAL} SET at = 'infinity' WHERE seq = 2") == "2 was changed"
    assert "receipt 1" in found(bench, f"UPDATE {RECEIPTS} SET at = '200000-01-01'")
    assert found(bench, "SET LOCAL TIME ZONE 'Asia/Kolkata'", "SET LOCAL DateStyle = German") == ""
    bench.database.close()


def test_a_checkpoint_shows_what_the_journal_alone_cannot(bench):
    run = refund_run(bench, 1)
    before = checkpoint_of(bench)
    cut = (
        f"DELETE FROM {JOURNAL} WHERE seq > 1",
        f"UPDATE stategate_runs SET state = 'IDLE', head = (SELECT hash FROM {JOURNAL})",
    )
    gone = (f"DELETE FROM {JOURNAL}", "DELETE FROM stategate_runs")
    assert found(bench, *cut) == found(bench, *gone) == ""
    assert found(bench, *cut, checkpoint=before).startswith("2 and all after it were removed")
    assert "whole run was removed" in found(bench, *gone, checkpoint=before)
    run.reject("dana")
    assert found(bench, checkpoint=before) == ""
    rewrite(bench, run, 1, "T-1", "T-2")
    assert found(bench) == ""
    assert "rewritten" in found(bench, checkpoint=before)
    for damaged in ([], before[:-1], before[::2], [before[0], "{}"], ["\0"], before * 2):
        with pytest.raises(InputError, match="checkpoint cannot be used"):
            checked(bench, damaged)


def test_pruning_keeps_receipts_and_older_checkpoints_working(bench):
    old, waiting = refund_run(bench, 1), refund_run(bench, 2)
    midway = checkpoint_of(bench)
    old.approve("dana")
    errand(bench, call("send", card="4111"))
    ended, receipts = checkpoint_of(bench), bench.rows(schema.receipts)
    bench.now += 2 * DAY
    recent = refund_run(bench, 3).reject()
    dry = prune(bench.database, bench.now - DAY, bench.now, {}, dry_run=True)
    assert len(bench.rows(schema.runs)) == 4
    assert prune(bench.database, bench.now - DAY, bench.now, {}) == dry
    assert (dry.runs, dry.effects) == (2, 1)
    for table in (schema.journal, schema.mentions):
        assert {row.run_id for row in bench.rows(table)} == {waiting.id, recent.id}
    assert bench.rows(schema.receipts) == receipts
    for checkpoint, since in ((None, 0), (midway, 1), (ended, 2), (checkpoint_of(bench), 0)):
        report = checked(bench, checkpoint)
        assert (report.findings, report.pruned, report.pruned_since) == ([], 2, since)
    assert "changed since the run was pruned" in found(bench, f"UPDATE {RECEIPTS} SET digest = ''")
    both = (f"DELETE FROM {RECEIPTS}", "DELETE FROM stategate_pruned")
    assert "was removed" in found(bench, *both, checkpoint=checkpoint_of(bench))
    with pytest.raises(InputError, match="was pruned on"):
        bench.database.read(lambda c: explain(c, old.id))
    assert waiting.approve("dana").result.outcome == "committed"


def test_pruning_spares_evidence_unsettled_effects_and_tallies_that_count(bench):
    damaged, _ = refund_run(bench, 1, "450.00"), refund_run(bench, 2, "450.00")
    sql(bench, f"UPDATE {JOURNAL} SET body = '{{}}' WHERE seq = 2 AND run_id = :id", id=damaged.id)
    errand(bench, call("send", card="4111"))
    sql(bench, "UPDATE stategate_outbox SET status = 'unknown'")
    windows, everything = {"unreviewed_refunds": DAY}, bench.now + 100 * DAY
    done = prune(bench.database, everything, bench.now, windows)
    assert (done.runs, done.tallies) == (1, 0)
    assert (done.kept_damaged, done.kept_unsettled) == ([damaged.id], 1)
    assert refund_run(bench, 3, "450.00").status.pending
    assert prune(bench.database, everything, everything, {"another": DAY}).tallies == 0
    assert prune(bench.database, everything, everything, windows).tallies == 2


def test_only_a_pruned_runs_lapsed_reservations_go(bench):
    ended, waiting = refund_run(bench, 1, "20.00"), refund_run(bench, 2)
    later = bench.now + DAY
    held = [("a", ended, bench.now), ("b", ended, later + DAY), ("c", waiting, bench.now)]
    rows = [
        {"id": name, "holder": holder, "tokens": 1, "cost_nanos": 1, "lapses_at": lapses}
        for name, run, lapses in held
        for holder in (f"run:{run.id}", "ceiling:all")
    ]
    bench.execute(schema.reservations.insert().values(rows))
    assert prune(bench.database, later, later, {}).reservations == 2
    assert {row.id for row in bench.rows(schema.reservations)} == {"b", "c"}


def test_an_unfinished_batch_keeps_its_runs(bench):
    ticket, later = open_ticket(bench.database), bench.now + DAY
    run = BenchRun(bench, refund, InProcessModel(refunding("20.00")))
    run.order("start", {"input": json.dumps(ticket), "workflow_id": "nightly:1"})
    bench.execute(
        schema.batches.insert().values(id="nightly", version=1, body="{}", created_at=later)
    )
    unit = {"batch_id": "nightly", "number": 1, "digest": "", "attempt": 1, "reruns": 0}
    bench.execute(schema.batch_units.insert().values(status="pending", **unit))
    assert prune(bench.database, later, later, {}).kept_unsettled == 1
    bench.execute(schema.batch_units.update().values(status="passed"))
    assert prune(bench.database, later, later, {}).runs == 1
