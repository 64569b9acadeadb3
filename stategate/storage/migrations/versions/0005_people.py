"""Whom a run is for, what people have decided, and the inbox's sessions."""

from alembic import op
from sqlalchemy import Column, Index, Integer, Text

from stategate.storage.sql import UtcTime

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("stategate_runs", Column("audience", Text))
    op.add_column("stategate_runs", Column("escalate_at", UtcTime))
    op.add_column("stategate_runs", Column("words", Text))
    op.create_table(
        "stategate_decisions",
        Column("run_id", Text, primary_key=True),
        Column("seq", Integer, primary_key=True),
        Column("at", UtcTime, primary_key=True),
        Column("agent", Text, nullable=False),
        Column("did", Text, nullable=False),
        Column("person", Text, nullable=False),
        Column("audience", Text, nullable=False),
        Column("words", Text, nullable=False),
        Column("sentence", Text, nullable=False),
        Column("note", Text, nullable=False),
        Index("stategate_decisions_recent", "at"),
    )
    op.create_table(
        "stategate_sessions",
        Column("id", Text, primary_key=True),
        Column("person", Text, nullable=False),
        Column("proof", Text, nullable=False),
        Column("until", UtcTime, nullable=False),
    )
    op.create_table(
        "stategate_keys",
        Column("name", Text, primary_key=True),
        Column("value", Text, nullable=False),
    )
