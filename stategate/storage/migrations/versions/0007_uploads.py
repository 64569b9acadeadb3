"""A file's name is kept with its bytes, and an upload belongs to one workflow."""

from alembic import op
from sqlalchemy import Column, Text

from stategate.storage.sql import UtcTime

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    table = "stategate_attachments"
    op.add_column(table, Column("name", Text))
    op.add_column(table, Column("meant_for", Text))
    op.add_column(table, Column("lapses_at", UtcTime))
    op.create_index("stategate_attachments_meant_for", table, ["meant_for"])
    op.create_index("stategate_attachments_lapses_at", table, ["lapses_at"])
    # These uploads have no secret, so nobody can claim them. Runs have their own copies.
    op.execute(f"DELETE FROM {table} WHERE holder = ''")
