import base64
import hashlib
import io
import zlib
from datetime import UTC, datetime, timedelta, timezone

import pytest
from sqlalchemy.exc import IntegrityError

from stategate import journal
from stategate.audit.export import records
from stategate.audit.verification import verify
from stategate.errors import SetupError, StategateError
from stategate.gate import events as e
from stategate.journal import Head, packing
from stategate.memory.erasure import forget
from stategate.storage.schema import journal as table
from stategate.testing.bench import Bench
from stategate.testing.scripted import call
from tests.audit.office import errand, refund_run

NOW = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.fixture
def bench(database_url):
    made = Bench(database_url)
    made.database.migrate()
    yield made
    made.database.close()


def heard(*texts):
    return [(e.Heard(text=each), NOW) for each in texts]


def append(bench, events, head=None, execution="first"):
    return bench.database.write(
        lambda c: journal.append(c, "run", execution, head or Head(), events)
    )


def chain(bench, head):
    return bench.database.read(lambda c: list(journal.chain(c, "run", head)))


def test_each_entry_of_a_step_keeps_its_event_time_and_place(bench):
    kolkata = timezone(timedelta(hours=5, minutes=30))
    times = [NOW, NOW, NOW + timedelta(days=400, microseconds=1), NOW.astimezone(kolkata)]
    texts = ["a\nb", "\u2028\x85\r", "🙂" * 9000, '{"kind":"ended"}']
    events = [(e.Heard(text=text), at) for text, at in zip(texts, times, strict=True)]
    head = append(bench, events)
    entries = chain(bench, head.hash)
    assert [(x.seq, (x.event, x.at)) for x in entries] == list(enumerate(events, 1))
    assert len(bench.rows(table)) == 1
    assert (entries[-1].hash, entries[-1].seq) == head
    assert len({x.hash for x in entries}) == 4
    assert (
        bench.database.read(lambda c: journal.recorded_step(c, "run", "first", Head())) == entries
    )
    assert bench.database.read(lambda c: journal.event_at(c, "run", head, 3)) == events[2][0]


@pytest.mark.parametrize("letter", ["a", "🙂"])
def test_a_long_step_takes_several_rows(bench, letter):
    most = packing.MOST_PACKED - len('{"kind":"heard","text":""}')
    events = heard("a", "b", letter * most, letter * (most + 1), "c")
    head = append(bench, events)
    assert [(x.event, x.at) for x in chain(bench, head.hash)] == events
    is_plain = {row.seq: row.body.startswith("{") for row in bench.rows(table)}
    assert is_plain == {1: False, 3: False, 4: True, 5: False}


def test_a_twin_of_any_length_is_refused_and_another_execution_forks(bench):
    root = append(bench, heard("a", "b"))
    first = append(bench, heard("c", "d"), root)
    for twin in (heard("x"), heard("x", "y", "z")):
        with pytest.raises(IntegrityError):
            append(bench, twin, root)
    second = append(bench, heard("e"), root, "second")
    assert [x.event.text for x in chain(bench, second.hash)] == ["a", "b", "e"]
    heads = bench.database.read(lambda c: journal.heads_of(c, "run"))
    assert heads == sorted([first.hash, second.hash])
    assert bench.database.read(lambda c: journal.execution_at(c, "run", second)) == "second"


def test_sql_finds_a_kind_and_a_callers_key(bench):
    compacted = e.Compacted(cause="full", items=1, summary="", original="")
    head = append(bench, [(compacted, NOW)])
    append(bench, [*heard("a"), (e.Proposed(key="k-1"), NOW)], head)

    def places(condition):
        query = table.select().where(condition)
        return bench.database.read(lambda c: [row.seq for row in c.execute(query)])

    assert places(journal.holds("compacted")) == [1]
    assert places(journal.holds("acted")) == []
    assert places(journal.holds("proposed") & table.c.body.contains('"k-1"')) == [2]


def test_an_erasure_leaves_each_entrys_kind_time_and_hash(bench):
    errand(bench, call("send", card="4111"), user="ada")
    before, checkpoint = bench.database.read(lambda c: list(records(c))), io.StringIO()
    bench.database.read(lambda c: verify(c, write_to=checkpoint))
    assert forget(bench.database, "ada", journal=True).journal_entries == len(before)
    assert {(row.body, row.salt) for row in bench.rows(table)} == {(None, None)}
    assert bench.database.read(lambda c: list(records(c))) == [x | {"body": None} for x in before]
    assert not bench.database.read(lambda c: verify(c, checkpoint.getvalue().splitlines())).damaged


def test_a_row_that_cannot_be_read_says_so():
    bench = Bench()
    bench.database.migrate()
    head = append(bench, heard("a", "b"))
    row = bench.rows(table)[0]
    endless = base64.b64encode(zlib.compress(b"\n" + b" " * 10**6, wbits=-15)).decode()
    bodies = ["", "x", "AAAA", row.body[:-4], packing.pack("{}"), endless]
    kinds = ["", "heard", "heard +x heard", f"heard +{10**30} heard"]
    for change in [*({"body": x} for x in bodies), *({"kind": x} for x in kinds)]:
        bench.execute(table.update().values({"body": row.body, "kind": row.kind} | change))
        with pytest.raises(StategateError, match="entry 1 of run run cannot be read"):
            chain(bench, head.hash)
    bench.execute(table.update().values(version=3))
    with pytest.raises(SetupError, match="a newer Stategate"):
        chain(bench, head.hash)


def test_a_small_refund_takes_under_8_kb():
    bench = Bench()
    assert refund_run(bench, 1, "20.00").result.outcome == "committed"
    assert sum(len(str(value).encode()) for row in bench.rows(table) for value in row) < 8000


def test_the_dictionary_is_the_one_that_stored_rows_need():
    assert hashlib.sha256(packing._DICTIONARY).hexdigest()[:16] == "169e05d900f96161"
