"""The triage agent's sample database, a partitioned service log, and its tool bodies."""

from sqlalchemy import Boolean, Column, Date, Integer, MetaData, Table, Text, func, select

from stategate import Db, Refusal, RunInfo, Toolbox
from statemachines.triage import (
    Backup,
    CheckBackup,
    CountErrors,
    DiskUsage,
    DropPartition,
    Errors,
    Incident,
    Inventory,
    ListPartitions,
    MeasureDisk,
    Partition,
    ReadIncident,
)

VOLUME_BYTES = 1_000_000

metadata = MetaData()
incidents = Table(
    "incidents",
    metadata,
    Column("id", Text, primary_key=True),
    Column("body", Text, nullable=False),
    Column("status", Text, nullable=False),
)
log_partitions = Table("log_partitions", metadata, Column("name", Text, primary_key=True))
log_records = Table(
    "log_records",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("partition", Text, nullable=False, index=True),
    Column("logged_on", Date, nullable=False),
    Column("level", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("size_bytes", Integer, nullable=False),
)
log_backups = Table(
    "log_backups",
    metadata,
    Column("partition", Text, primary_key=True),
    Column("last_record_id", Integer, nullable=False),
    Column("verified", Boolean, nullable=False),
)

tools = Toolbox(metadata)


@tools.body
def read_incident(call: ReadIncident, db: Db) -> Incident:
    incident = db.get(incidents, id=call.incident_id)
    if incident.status != "open":
        raise Refusal(f"incident {call.incident_id} has been closed")
    return Incident(body=incident.body)


@tools.body
def measure_disk(call: MeasureDisk, db: Db) -> DiskUsage:
    used = db.scalar(select(func.sum(log_records.c.size_bytes))) or 0
    return DiskUsage(percent_full=100 * used // VOLUME_BYTES)


@tools.body
def count_errors(call: CountErrors, db: Db) -> Errors:
    message, count = log_records.c.message, func.count().label("times")
    errors = select(message, count).where(log_records.c.level == "error").group_by(message)
    commonest = db.all(errors.order_by(count.desc(), message).limit(5))
    return Errors(by_message={row.message: row.times for row in commonest})


@tools.body
def list_partitions(call: ListPartitions, db: Db, run: RunInfo) -> Inventory:
    names = db.all(select(log_partitions.c.name).order_by(log_partitions.c.name))
    return Inventory(partitions=[measure_partition(db, row.name, run) for row in names])


@tools.body
def check_backup(call: CheckBackup, db: Db, run: RunInfo) -> Backup:
    backup = db.first(select(log_backups).filter_by(partition=call.partition))
    missing = select(func.count()).where(log_records.c.partition == call.partition)
    if backup:
        missing = missing.where(log_records.c.id > backup.last_record_id)
    return Backup(
        partition=call.partition,
        idle_days=measure_partition(db, call.partition, run).idle_days,
        is_verified=bool(backup and backup.verified),
        rows_missing=db.scalar(missing),
    )


@tools.body
def drop_partition(call: DropPartition, db: Db) -> None:
    records = select(log_records.c.id).filter_by(partition=call.partition)
    for record in db.all(records.order_by(log_records.c.id)):
        db.delete(log_records, record.id)
    db.delete(log_partitions, call.partition)
    db.set(incidents, call.incident_id, status="closed")


def measure_partition(db: Db, name: str, run: RunInfo) -> Partition:
    size = select(func.count(), func.max(log_records.c.logged_on))
    rows, last_day = list(db.one(size.where(log_records.c.partition == name)))
    idle_days = (run.now.date() - last_day).days if last_day else 0
    return Partition(name=name, rows=rows, idle_days=idle_days)
