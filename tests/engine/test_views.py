from contextlib import closing
from dataclasses import replace

from benchmarks.scale.conversation import Conversation, talk
from stategate import journal
from stategate.deploying import deploy
from stategate.engine import views
from stategate.storage import Database
from stategate.testing.scripted import InProcessModel


async def talked(database, workers, messages):
    database.migrate()
    model, conversation = InProcessModel(lambda _: "Yes."), Conversation("r")
    workers = [deploy([talk], database, model=model) for _ in range(workers)]
    await conversation.begin(workers[0])
    for number in range(messages):
        await conversation.say(workers[number % len(workers)])
    return workers


async def test_workers_that_take_turns_read_a_whole_journal_once(sqlite_url, monkeypatch):
    reads = []
    monkeypatch.setattr(views, "chain", lambda *given: reads.append(1) or journal.chain(*given))
    with closing(Database(sqlite_url)) as database:
        _, last = await talked(database, workers=2, messages=6)
        whole = database.read(lambda c: views.replayed(journal.entries_of(c, "r")))
    kept = last.views.take("r")
    assert (kept.run, kept.transcript, kept.head) == (whole.run, whole.transcript, whole.head)
    assert len(reads) == 1


async def test_idle_runs_are_bounded_by_weight_and_displace_none_at_work(sqlite_url, monkeypatch):
    with closing(Database(sqlite_url)) as database:
        [worker] = await talked(database, workers=1, messages=1)
    view, cache = worker.views.take("r"), views.Views()
    monkeypatch.setattr(views, "IDLE_BYTES", 2 * views.weight_of(view))
    for name in "abcde":
        started = view.run.started.model_copy(update={"run_id": name})
        cache.keep(replace(view, run=replace(view.run, started=started)), is_idle=name != "a")
    assert [name for name in "abcde" if cache.take(name)] == ["a", "d", "e"]
