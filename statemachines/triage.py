"""All that the triage agent may do. It has no shell, and writes no SQL."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from stategate import (
    Always,
    Answer,
    Approval,
    AtMost,
    Bound,
    Commit,
    Entity,
    Fact,
    Graph,
    Id,
    Never,
    NeverOffered,
    Origin,
    Read,
    Reviewed,
    State,
    Write,
    correctable,
)

RETENTION_DAYS = 90

IncidentId = Annotated[Id, Entity("incident")]
PartitionName = Annotated[Id, Entity("partition")]
Note = Annotated[str, Field(min_length=1, max_length=200)]


class TriageRequest(Fact):
    incident_id: IncidentId


class Incident(Fact):
    body: str


class DiskUsage(Fact):
    percent_full: int


class Errors(Fact):
    by_message: dict[str, int]


class Partition(Fact):
    name: PartitionName
    rows: int
    idle_days: int


class Inventory(Fact):
    partitions: list[Partition]


class Backup(Fact):
    partition: PartitionName
    idle_days: int
    is_verified: bool
    rows_missing: int


class ReadIncident(Read[Incident]):
    """Read the incident ticket."""

    incident_id: Annotated[IncidentId, Bound(TriageRequest, "incident_id")]


class MeasureDisk(Read[DiskUsage]):
    """Measure how full the log's volume is."""


class CountErrors(Read[Errors]):
    """Count the commonest errors in the log."""


class ListPartitions(Read[Inventory]):
    """List the log's partitions, with their sizes and the days since each was written to."""


class Diagnose(Answer):
    """Name the cause, once the diagnostics show it."""

    cause: Literal["disk_full", "other"]
    evidence: Note


class CheckBackup(Read[Backup]):
    """Check the backup of the one partition that should go."""

    partition: Annotated[PartitionName, Origin(Inventory)]


class DropPartition(Write):
    """Ask an operator to approve dropping the partition whose backup was checked."""

    reads_as = "Drop the partition {partition}, for incident {incident_id}"

    partition: Annotated[PartitionName, Origin(Inventory)]
    incident_id: Annotated[IncidentId, Bound(TriageRequest, "incident_id")]


class HandOver(Answer):
    """Change nothing, and leave the incident to an operator."""

    reason: Note


# Each diagnostic runs once, so a model that goes round in circles runs out of strikes.
@correctable
def disk_not_yet_measured(usage: DiskUsage | None) -> bool:
    """This diagnostic has run already."""
    return usage is None


@correctable
def errors_not_yet_counted(errors: Errors | None) -> bool:
    """This diagnostic has run already."""
    return errors is None


@correctable
def partitions_not_yet_listed(inventory: Inventory | None) -> bool:
    """This diagnostic has run already."""
    return inventory is None


@correctable
def has_evidence(usage: DiskUsage | None, inventory: Inventory | None) -> bool:
    """Measure the disk and list the partitions first."""
    return usage is not None and inventory is not None


def blames_the_disk(call: Diagnose) -> bool:
    return call.cause == "disk_full"


def disk_is_full(usage: DiskUsage) -> bool:
    return usage.percent_full >= 90


def is_backed_up(call: DropPartition, backup: Backup) -> bool:
    return call.partition == backup.partition and backup.is_verified and backup.rows_missing == 0


def is_past_retention(backup: Backup) -> bool:
    return backup.idle_days > RETENTION_DAYS


# The promises say it in their own words, so that a slip in a guard cannot change them too.
def is_old_and_restorable(call: DropPartition, backup: Backup) -> bool:
    is_whole = backup.is_verified and backup.rows_missing == 0
    return backup.partition == call.partition and is_whole and backup.idle_days > 90


def space_is_short(usage: DiskUsage) -> bool:
    return usage.percent_full >= 90


class TriageGraph(Graph):
    input = TriageRequest

    REPORTED = State(initial=True)
    INVESTIGATING = State()
    DIAGNOSED = State()
    BACKUP_CHECKED = State()
    COMMITTED = Commit(final=True)
    AWAITING_HUMAN_APPROVAL = Approval(then=COMMITTED, expires=timedelta(hours=4))
    HANDED_OVER = State(final=True)

    read = REPORTED.to(INVESTIGATING, call=ReadIncident)
    measure = INVESTIGATING.allows(MeasureDisk, when=disk_not_yet_measured)
    count = INVESTIGATING.allows(CountErrors, when=errors_not_yet_counted)
    survey = INVESTIGATING.allows(ListPartitions, when=partitions_not_yet_listed)
    diagnose = INVESTIGATING.to(
        DIAGNOSED, call=Diagnose, when=[has_evidence, blames_the_disk, disk_is_full]
    )
    refer = INVESTIGATING.to(HANDED_OVER, call=Diagnose, when=has_evidence, unless=blames_the_disk)
    check = DIAGNOSED.to(BACKUP_CHECKED, call=CheckBackup)
    drop = BACKUP_CHECKED.to(
        COMMITTED,
        call=DropPartition,
        when=[disk_is_full, is_past_retention, is_backed_up],
        review=AWAITING_HUMAN_APPROVAL,
    )
    hand_over = DIAGNOSED.to(HANDED_OVER, call=HandOver) | BACKUP_CHECKED.to(
        HANDED_OVER, call=HandOver
    )

    promises = (
        Never(
            "diagnosis_and_backup_come_first",
            DropPartition,
            before=[MeasureDisk, ListPartitions, DIAGNOSED, CheckBackup],
        ),
        NeverOffered(
            "no_drop_offered_early", DropPartition, during=[REPORTED, INVESTIGATING, DIAGNOSED]
        ),
        Always("only_old_backed_up_partitions", DropPartition, holds=is_old_and_restorable),
        Always("only_when_space_is_short", DropPartition, holds=space_is_short),
        Reviewed("a_drop_needs_a_person", DropPartition),
        AtMost("one_drop_per_run", 1, DropPartition),
    )
