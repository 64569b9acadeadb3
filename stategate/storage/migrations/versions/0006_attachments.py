"""The bytes of images and PDFs."""

from alembic import op
from sqlalchemy import Column, Index, Integer, LargeBinary, Text

from stategate.storage.sql import UtcTime

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "stategate_attachments",
        Column("holder", Text, primary_key=True),
        Column("id", Text, primary_key=True),
        Column("type", Text, nullable=False),
        Column("size", Integer, nullable=False),
        Column("tokens", Integer, nullable=False),
        Column("at", UtcTime, nullable=False),
        Column("data", LargeBinary, nullable=False),
        Index("stategate_attachments_id", "id"),
    )
