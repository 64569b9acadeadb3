"""The server's own count of the rows that this transaction has written, by table."""

from stategate.errors import SetupError
from stategate.ledger.capture import Unaccountable
from stategate.ledger.postgresql.catalog import Catalog, Counts, Name, Relation, quoted

Tally = dict[Name, Counts]


class Counter:
    def __init__(self, catalog: Catalog, start: Tally) -> None:
        self._catalog = catalog
        self._start = start

    def since_last(self) -> Tally:
        """By each table's root. Refuses a write that no request could show."""
        now = self._catalog.written()
        counts = self._by_root(_less(now, self._start))
        self._start = now
        if foreign := self._catalog.foreign_table_written():
            raise Unaccountable(f"{foreign} is in another database: write to it in an Effect")
        return counts

    def readable_so_far(self) -> Tally:
        """By each table's root. A body may be in a role that cannot read all that it writes."""
        counts = self.so_far().items()
        return self._by_root({n: each for n, each in counts if self._catalog.relation(n).may_read})

    def _by_root(self, tally: Tally) -> Tally:
        counts: Tally = {}
        for name, each in tally.items():
            root = self._accountable(name).name
            counts[root] = Counts(*map(sum, zip(counts.get(root, Counts()), each, strict=True)))
        return counts

    def so_far(self) -> Tally:
        return _less(self._catalog.written(), self._start)

    def go_back_to(self, earlier: Tally) -> None:
        """The server goes on counting what a rollback to a savepoint has undone."""
        self._start = _less(self._catalog.written(), earlier)

    def _accountable(self, name: Name) -> Relation:
        if name[0] == "pg_catalog":
            raise Unaccountable(
                "a body may read and write rows, but not truncate, create or alter a table"
            )
        table = self._catalog.relation(name)
        if not table.is_users:
            raise Unaccountable(f"the table {name[1]} is Stategate's own; tools cannot write it")
        if not table.may_read:
            self._catalog.forget()
            raise SetupError(
                f"it changes {table.shape.name}, which the role may not read and so cannot show: "
                f"GRANT SELECT ON {table.sql} TO {quoted(self._catalog.role)}"
            )
        return table


def _less(counts: Tally, earlier: Tally) -> Tally:
    pairs = (
        (name, zip(each, earlier.get(name, Counts()), strict=True)) for name, each in counts.items()
    )
    differences = {name: Counts(*(a - b for a, b in pair)) for name, pair in pairs}
    return {name: each for name, each in differences.items() if any(each)}
