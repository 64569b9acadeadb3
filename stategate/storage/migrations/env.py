"""Alembic runs this inside the transaction that `Database.migrate` has opened, or to print SQL."""

from alembic import context

from stategate.storage.schema import VERSION_TABLE

context.configure(version_table=VERSION_TABLE, **context.config.attributes["options"])
context.run_migrations()
