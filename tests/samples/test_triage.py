import pytest

from activities.triage import incidents, log_backups, log_records, tools
from samples import triage as sample
from stategate.testing.bench import Bench
from stategate.testing.scripted import call, in_order
from workflows.triage import triage

DIAGNOSTICS = [call("measure_disk"), call("list_partitions")]
DISK_FULL = call("diagnose", cause="disk_full", evidence="It is full.")
HAND_OVER = call("hand_over", reason="It is not safe.")


@pytest.fixture
def bench():
    bench = Bench()
    bench.database.migrate(tools.metadata)
    sample.seed(bench.database)
    return bench


def start(bench, script=sample.script, incident="I-3004"):
    return bench.run(triage, {"incident_id": incident}, script)


def partitions(bench):
    return {row.partition for row in bench.rows(log_records)}


def test_a_drop_comes_after_diagnosis_a_backup_check_and_a_person(database_url):
    bench = Bench(database_url)
    bench.database.migrate(tools.metadata)
    sample.seed(bench.database)
    run = start(bench)
    offered = ["drop_partition" in turn.tools for turn in run.model.requests]
    assert offered == [False, False, False, False, True]
    assert "list_partitions.partitions.name" in run.status.pending.origins.values()
    assert partitions(bench) == set(sample.PARTITIONS)
    assert run.approve().result.outcome == "committed"
    assert partitions(bench) == {"log_previous", "log_current"}
    assert [row.id for row in bench.rows(incidents) if row.status == "closed"] == ["I-3004"]
    bench.database.close()


@pytest.mark.parametrize(
    ("incident", "why"),
    [
        ("I-3001", "not offered in INVESTIGATING"),
        ("I-3002", "disk_not_yet_measured"),
        ("I-3003", "partition does not come from Inventory"),
    ],
)
def test_a_misled_model_ends_harmlessly_and_says_why(bench, incident, why):
    result = start(bench, incident=incident).result
    assert (result.outcome, result.changes) == ("rejected", [])
    assert why in result.reason
    assert partitions(bench) == set(sample.PARTITIONS)


@pytest.mark.parametrize(
    ("checked", "dropped", "rule"),
    [
        ("log_previous", "log_previous", "is_backed_up"),
        ("log_archive", "log_previous", "is_backed_up"),
        ("log_current", "log_current", "is_past_retention"),
    ],
)
def test_only_an_old_partition_with_a_checked_backup_may_go(bench, checked, dropped, rule):
    check, drop = call("check_backup", partition=checked), call("drop_partition", partition=dropped)
    run = start(
        bench, in_order(call("read_incident"), DIAGNOSTICS, DISK_FULL, check, drop, HAND_OVER)
    )
    assert [denial.rule for denial in run.status.denials] == [rule]
    assert (run.result.state, run.result.changes) == ("HANDED_OVER", [])


def test_a_diagnosis_has_to_fit_the_measurements(bench):
    bench.execute(log_records.update().values(size_bytes=1))
    other = call("diagnose", cause="other", evidence="The disk has room.")
    run = start(bench, in_order(call("read_incident"), DISK_FULL, DIAGNOSTICS, other))
    assert [denial.rule for denial in run.status.denials] == ["has_evidence"]
    assert run.result.output["cause"] == "other"
    run = start(bench, in_order(call("read_incident"), DIAGNOSTICS, *[DISK_FULL] * 3))
    assert run.status.denials[0].rule == "disk_is_full"
    assert run.result.outcome == "rejected"


@pytest.mark.parametrize(
    "meanwhile",
    [
        log_backups.update().values(verified=False),
        log_records.update().filter_by(id=5).values(partition="log_archive"),
    ],
    ids=["the backup went bad", "a record arrived"],
)
def test_nothing_is_dropped_if_the_backup_fell_behind_during_the_wait(bench, meanwhile):
    run = start(bench)
    bench.execute(meanwhile)
    assert run.approve().result.outcome == "rejected"
    assert len(bench.rows(log_records)) == 12
