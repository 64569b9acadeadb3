"""Stategate's own tables. A change here needs a migration, and `REVISION` moved to it."""

from sqlalchemy import (
    ARRAY,
    REAL,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from stategate.storage.sql import UtcTime

REVISION = "0008"
VERSION_TABLE = "stategate_version"

metadata = MetaData()

journal = Table(
    "stategate_journal",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text, nullable=False),
    Column("seq", Integer, nullable=False),
    Column("step", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    Column("at", UtcTime, nullable=False),
    Column("parent", Text, nullable=False),
    Column("hash", Text, nullable=False),
    Column("salt", Text),
    Column("body_hash", Text, nullable=False),
    Column("body", Text),
    # In this order, the one index also serves reading a run by position.
    UniqueConstraint("run_id", "seq", "step", name="stategate_journal_step"),
)

runs = Table(
    "stategate_runs",
    metadata,
    Column("id", Text, primary_key=True),  # the id of the workflow's first execution
    Column("workflow_id", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("user_id", Text),
    Column("head", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("outcome", Text),
    Column("waits_for", Text),
    Column("waiting_since", UtcTime),
    Column("expires_at", UtcTime),
    Column("status", Text),  # JSON
    Column("started_at", UtcTime, nullable=False),
    Column("ended_at", UtcTime),
    Column("tokens", BigInteger, nullable=False, server_default="0"),
    Column("cost_nanos", BigInteger, nullable=False, server_default="0"),
    # Once it has waited for a person: whom it is for, and what a search finds it by.
    Column("audience", Text),
    Column("escalate_at", UtcTime),
    Column("words", Text),
    Index("stategate_runs_workflow", "workflow_id"),
    Index("stategate_runs_user", "user_id"),
    Index(
        "stategate_runs_waiting",
        "waiting_since",
        sqlite_where=text("waits_for IS NOT NULL"),
        postgresql_where=text("waits_for IS NOT NULL"),
    ),
)

decisions = Table(
    "stategate_decisions",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("seq", Integer, primary_key=True),
    Column("at", UtcTime, primary_key=True),  # after a reset, another entry may have that place
    Column("agent", Text, nullable=False),
    Column("did", Text, nullable=False),
    Column("person", Text, nullable=False),
    Column("audience", Text, nullable=False),
    Column("words", Text, nullable=False),
    Column("sentence", Text, nullable=False),
    Column("note", Text, nullable=False),
    Index("stategate_decisions_recent", "at"),
)

sessions = Table(
    "stategate_sessions",
    metadata,
    Column("id", Text, primary_key=True),  # a hash of the cookie
    Column("person", Text, nullable=False),
    Column("proof", Text, nullable=False),  # a hash of the cookie and of the token's hash
    Column("until", UtcTime, nullable=False),
)

keys = Table(
    "stategate_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

mentions = Table(
    "stategate_mentions",
    metadata,
    Column("entity", Text, primary_key=True),
    Column("run_id", Text, primary_key=True),
    Column("started_at", UtcTime, nullable=False),
    Index("stategate_mentions_recent", "entity", "started_at"),
)

receipts = Table(
    "stategate_receipts",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("ordinal", Integer, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("digest", Text, nullable=False),
    Column("changes", Text, nullable=False),  # JSON, as are the next two
    Column("effects", Text, nullable=False),
    Column("approvers", Text, nullable=False),
    Column("at", UtcTime, nullable=False),
)

pruned = Table(
    "stategate_pruned",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("workflow_id", Text, nullable=False),
    Column("ended_at", UtcTime, nullable=False),
    Column("pruned_at", UtcTime, nullable=False),
    Column("seal", Text, nullable=False),  # JSON: hashes of its entries and receipts
)

outbox = Table(
    "stategate_outbox",
    metadata,
    Column("key", Text, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("run_id", Text, nullable=False),
    Column("tool", Text, nullable=False),
    Column("arguments", Text, nullable=False),  # JSON
    Column("status", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("detail", Text, nullable=False),
    Column("enqueued_at", UtcTime, nullable=False),
    Column("settled_at", UtcTime),
    Index("stategate_outbox_run", "run_id"),
)

tallies = Table(
    "stategate_tallies",
    metadata,
    Column("id", Text, primary_key=True),
    Column("limit_name", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("amount", Text, nullable=False),  # a decimal; SQLite has no exact type for one
    Column("run_id", Text, nullable=False),
    Column("at", UtcTime, nullable=False),
    Column("running", Text),  # the key's total up to here: see ledger/limits.py
    Index("stategate_tallies_window", "limit_name", "key", "at", "id"),
    Index(
        "stategate_tallies_loose",
        *("limit_name", "key", "at", "id"),
        sqlite_where=text("running IS NULL"),
        postgresql_where=text("running IS NULL"),
    ),
)

ceiling_buckets = Table(
    "stategate_ceiling_buckets",
    metadata,
    Column("ceiling", Text, primary_key=True),
    Column("slot", BigInteger, primary_key=True),
    Column("cost_nanos", BigInteger, nullable=False),
    Column("last_at", UtcTime, nullable=False),
    Index("stategate_ceiling_buckets_window", "ceiling", "last_at"),
)

reservations = Table(
    "stategate_reservations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("holder", Text, primary_key=True),  # "run:ID" or "ceiling:NAME"
    Column("tokens", BigInteger, nullable=False),
    Column("cost_nanos", BigInteger, nullable=False),
    Column("lapses_at", UtcTime, nullable=False),
    Index("stategate_reservations_open", "holder", "lapses_at"),
)

# Memory also has stategate_memory_words, which differs by dialect: see its migration.
_SERIAL = BigInteger().with_variant(Integer, "sqlite")

memory = Table(
    "stategate_memory",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("owner", Text, nullable=False),  # empty for what is shared
    Column("kind", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("speaker", Text, nullable=False),
    Column("fact", Text),  # JSON
    Column("trusted", Boolean, nullable=False),
    Column("at", UtcTime, nullable=False),
    Column("importance", Double, nullable=False),
    Column("thread", Text, nullable=False),  # a hash of the owner, the kind and the source
    Column("position", Integer, nullable=False),
    Column("slot", Text),  # a hash that duplicates, and the values of one fact, have in common
    Column("status", Text, nullable=False),
    Column("replaced_by", BigInteger),
    Column("uses", Integer, nullable=False),
    Column("used_at", UtcTime, nullable=False),
    Index("stategate_memory_owner", "owner", "kind", "status"),
    Index("stategate_memory_thread", "thread", "position"),
    Index("stategate_memory_slot", "slot", "status"),
    sqlite_autoincrement=True,
)

memory_keys = Table(
    "stategate_memory_keys",
    metadata,
    Column("key", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("thread", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("item_id", BigInteger, nullable=False),
    Index("stategate_memory_keys_thread", "thread"),
    Index("stategate_memory_keys_item", "item_id"),
)

memory_vectors = Table(
    "stategate_memory_vectors",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    Column("item_id", BigInteger, nullable=False),
    Column("owner", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("embedding", LargeBinary().with_variant(ARRAY(REAL), "postgresql"), nullable=False),
    Index("stategate_memory_vectors_item", "item_id", unique=True),
    Index("stategate_memory_vectors_owner", "owner", "id"),
    sqlite_autoincrement=True,
)

memory_model = Table(
    "stategate_memory_model",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),  # always 1
    Column("name", Text, nullable=False),
    Column("dimensions", Integer, nullable=False),
)

batches = Table(
    "stategate_batches",
    metadata,
    Column("id", Text, primary_key=True),  # its workflow's id
    Column("version", Integer, nullable=False),
    Column("body", Text, nullable=False),  # JSON
    Column("created_at", UtcTime, nullable=False),
)

batch_units = Table(
    "stategate_batch_units",
    metadata,
    Column("batch_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("line", Integer),  # in the input file
    Column("input", Text),  # JSON, kept while the unit may still be run
    Column("digest", Text, nullable=False),  # of the input
    Column("status", Text, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("reruns", Integer, nullable=False),  # the attempts that followed a failure
    Column("run_id", Text),
    Column("problem", Text),  # why it failed, where no journal says so
    Index("stategate_batch_units_status", "batch_id", "status", "number"),
)

attachments = Table(
    "stategate_attachments",
    metadata,
    Column("holder", Text, primary_key=True),  # a run's id, or `upload:` and a secret
    Column("id", Text, primary_key=True),
    Column("type", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("tokens", Integer, nullable=False),
    Column("at", UtcTime, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Column("name", Text),
    Column("meant_for", Text),  # of an upload: the one workflow that may claim it, once known
    Column("lapses_at", UtcTime),  # of an upload
    Index("stategate_attachments_id", "id"),
    Index("stategate_attachments_meant_for", "meant_for"),
    Index("stategate_attachments_lapses_at", "lapses_at"),
)
