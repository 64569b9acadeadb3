"""A tally has a running total. Commits fill in those of the tallies that are there already."""

from alembic import op
from sqlalchemy import Column, Text, text

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    table, order = "stategate_tallies", ["limit_name", "key", "at", "id"]
    lacking = text("running IS NULL")
    op.add_column(table, Column("running", Text))
    op.drop_index("stategate_tallies_window", table)
    op.create_index("stategate_tallies_window", table, order)
    op.create_index(
        "stategate_tallies_loose", table, order, sqlite_where=lacking, postgresql_where=lacking
    )
