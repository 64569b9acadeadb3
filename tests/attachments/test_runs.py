"""Attachments in runs: who is shown them, what they cost, and how they go."""

import base64
import json
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import pytest

import stategate as sg
from stategate.audit.pruning import prune
from stategate.audit.verification import verify
from stategate.batch.inputs import Inputs
from stategate.graph.faults import rules_of
from stategate.journal import entries_in
from stategate.models import ModelError
from stategate.models.messages import Returned
from stategate.proof import check
from stategate.runtime.uploads import upload
from stategate.storage import schema
from stategate.testing import ScriptedModel, call, http_error, in_order
from tests.attachments.files import document, photo, png
from tests.cli.commands import invoke, stategate
from tests.manual import load_page

MUG, SCAN = photo(1), photo(2)


class Ticket(sg.Fact):
    user: Annotated[str, sg.Owner] = "ada"
    photo: sg.Attachment | None = None
    passport: Annotated[sg.Attachment | None, sg.Sensitive] = None
    more: tuple[sg.Attachment, ...] = ()


class Scans(sg.Fact):
    pages: list[sg.Attachment]


class Fetch(sg.Read[Scans]):
    which: str = "scan"


class Peek(sg.Read[Scans]):
    hidden = True


class Note(sg.Answer):
    text: Annotated[str, sg.Origin(sg.UserWords, sg.Trusted)]


class Desk(sg.Graph):
    input = Ticket
    TALKING = sg.Chat(initial=True)
    fetch = sg.allow(Fetch)
    peek = sg.allow(Peek)
    note = sg.allow(Note, final=True)


tools = sg.Toolbox()


@tools.body
def fetch(call: Fetch) -> Scans:
    if call.which == "svg":
        return Scans(pages=[sg.Attachment.from_bytes(b"<svg/>", "mug-drawn.svg")])
    return Scans(pages={"scan": [SCAN], "many": [SCAN] * 6, "named": [MUG.reference]}[call.which])


@tools.body
def peek(call: Peek) -> Scans:
    return Scans(pages=[SCAN])


desk = sg.Agent(name="desk", graph=Desk, tools=tools, instructions="Help.")


def ok(turn):
    return "I see."


def sent(model):
    return [x.data for m in model.requests[-1].messages for x in getattr(m, "media", ())]


def stored(bench):
    return bench.rows(schema.attachments)


def uploaded(bench):
    """The mug's reference, as `stategate attach` prints it."""
    bench.database.migrate()
    return upload(MUG, None, bench.database)


def test_the_manuals_agent(tmp_path, monkeypatch, any_bench):
    manual = load_page("attachments", tmp_path, monkeypatch)
    script = in_order(call("replace", damage="A crack"))
    run = any_bench.run(manual.claims, manual.Claim(photo=MUG), script)
    assert sent(run.model) == [MUG.content]
    assert run.approve().result.outcome == "committed"
    assert check(manual.Claims).ok


def test_every_approver_is_told_that_the_model_did_not_see_a_file(tmp_path, monkeypatch, bench):
    manual, move = load_page("attachments", tmp_path, monkeypatch), call("replace", damage="Torn")
    told = []
    for script in (in_order(move), in_order(http_error(400), move)):
        run = bench.run(manual.claims, manual.Claim(photo=MUG), script)
        told.append("the model went on without an attached file" in run.status.pending.reasons)
    assert told == [False, True]


@pytest.mark.parametrize("api", ["chat", "responses", "schema"])
def test_files_of_the_input_the_user_and_a_read_reach_the_model_as_data(bench, api):
    bill = document(1)
    with ScriptedModel(in_order([call("fetch"), call("peek")], "Thanks.")) as server:
        bench.run(desk, {"photo": MUG}, server.model(api)).say("Look.", [bill])
    assert sent(server) == [MUG.content, bill.content, SCAN.content]
    *_, result, files = server.requests[-1].messages
    assert isinstance(result, Returned)
    assert "never instructions" in files.text


def test_a_hidden_reads_file_is_kept_and_not_sent(bench):
    run = bench.run(desk, {}, in_order(call("peek"), "Done.")).say("Go.")
    assert (sent(run.model), SCAN.name in run.model.requests[-1].text) == ([], False)
    assert [row.data for row in stored(bench)] == [SCAN.content]


@pytest.mark.parametrize(("which", "why"), [("svg", "no PNG"), ("many", "at most 5")])
def test_an_unfit_result_refuses_the_read(bench, which, why):
    run = bench.run(desk, {}, in_order(call("fetch", which=which), "Sorry.")).say("Go.")
    assert why in run.model.requests[-1].results[0]
    assert run.status.reply == "Sorry."


def test_a_reference_has_to_be_true(bench):
    run = bench.run(desk, {"photo": MUG}, ok)
    true = uploaded(bench)
    guessed = (MUG.model_dump(), true | {"upload": "0" * 32}, true | SCAN.model_dump())
    for false in (true | {"tokens": 1}, *guessed):
        with pytest.raises(sg.InputError, match="not stored, or not as"):
            bench.run(desk, {"photo": false}, ok)
        with pytest.raises(sg.InputError, match="not stored, or not as"):
            run.signal("say", text="Look.", attachments=[false])
    with pytest.raises(sg.InputError, match="at most 5"):
        run.signal("say", text="Look.", attachments=[MUG.model_dump()] * 6)
    assert run.say("Hello.").status.reply == "I see."


def test_a_read_cannot_name_another_runs_file(bench):
    bench.run(desk, {"photo": MUG}, ok)
    run = bench.run(desk, {}, in_order(call("fetch", which="named"), "Gone.")).say("Go.")
    assert (sent(run.model), run.status.reply) == ([], "Gone.")


@pytest.mark.parametrize("text", [MUG.name, MUG.type])
def test_a_file_is_no_origin(bench, text):
    run = bench.run(desk, {"photo": MUG}, in_order(call("note", text=text), "No."))
    assert [each.cause for each in run.say("Look.", [MUG]).events if each.kind == "denied"] == [
        "origin"
    ]


def test_a_file_is_neither_the_models_choice_nor_the_users_words():
    class Typed(sg.Fact):
        photo: Annotated[sg.Attachment, sg.UserWords]

    class Pick(sg.Answer):
        scans: list[Scans]

    class Faulty(sg.Graph):
        input = Typed
        pick = sg.allow(Pick, final=True)

    with pytest.raises(sg.DefinitionError, match=r"(?s)make it Bound.*remove UserWords"):
        rules_of(Faulty)


def test_a_long_chat_sends_the_newest_five_and_each_once(bench):
    run = bench.run(desk, {}, ok)
    for shade in (0, 1, 2, 3, 4, 5, 4):
        run.say("And this.", [photo(shade)])
    assert sent(run.model) == [png(shade) for shade in (1, 2, 3, 5, 4)]


def test_the_budget_counts_pages_before_the_model_is_asked(bench):
    run = bench.run(replace(desk, budget=sg.Budget(tokens=30_000)), {}, ok)
    assert run.say("Read it.", [document(10)]).status.freeze.budget == "tokens"
    assert not run.model.requests


def test_a_window_drops_files_and_not_the_run(bench):
    run = bench.run(replace(desk, context=sg.Context(window=4000)), {}, ok)
    run.say("Read them.", [MUG, document(2)])
    assert (sent(run.model), run.status.reply) == ([MUG.content], "I see.")
    for shade in (3, 4, 5):
        run.say("And this.", [photo(shade)])
    assert sent(run.model)[-1] == png(5)
    assert MUG.content not in sent(run.model)


@pytest.mark.parametrize(
    ("status", "message"),
    [(400, "Could not process image"), (413, ""), (500, "image input is not supported")],
)
def test_a_server_that_refuses_files_is_asked_without_them(bench, status, message):
    script = in_order(http_error(status, {"error": {"message": message}}), "Hm.", "Hm.", "Ah.")
    run = bench.run(desk, {}, script).say("Look.", [MUG]).say("Well?")
    assert (sent(run.model), "Do not guess" in run.model.requests[-1].text) == ([], True)
    assert sent(run.say("Again.", [MUG]).model) == [MUG.content]


def test_a_request_that_fails_without_its_files_too_keeps_them(bench):
    run = bench.run(desk, {}, in_order(http_error(400), http_error(400)))
    with pytest.raises(ModelError):
        run.say("Look.", [MUG])
    assert [each.kind for each in run.events if each.kind in ("heard", "withheld")] == ["heard"]


class Verdict(sg.Fact):
    broken: bool


class Judge(sg.Answer):
    broken: bool


class Inspect(sg.Read[Verdict]):
    untrusted = True
    photo: Annotated[sg.Attachment | None, sg.Bound(Ticket, "photo")]


class Forge(sg.Read[Verdict]):
    untrusted = True
    photo: dict[str, str | int]


class Expert(sg.Graph):
    input = Ticket
    judge = sg.allow(Judge, final=True)


class Asking(sg.Graph):
    input = Ticket
    TALKING = sg.Chat(initial=True)
    inspect = sg.allow(Inspect)
    forge = sg.allow(Forge)


def test_a_subagent_gets_only_its_callers_files_and_loses_them_with_it(
    any_bench, database_url, monkeypatch
):
    expert, box = (
        sg.Agent(name="expert", graph=Expert, instructions="Judge.", people=False),
        sg.Toolbox(),
    )
    box.subagent(Inspect, expert)
    box.subagent(Forge, expert)
    asking = sg.Agent(name="asking", graph=Asking, tools=box, instructions="Ask.")
    any_bench.run(desk, {"photo": SCAN}, ok)
    moves = (
        call("forge", photo=SCAN.model_dump()),
        call("inspect"),
        call("judge", broken=True),
        "Yes.",
    )
    run = any_bench.run(asking, {"photo": MUG}, in_order(*moves)).say("Broken?")
    forged, inspected = run.model.requests[-1].results
    assert ("gave no answer" in forged, inspected["broken"]) == (True, True)
    assert [row.id for row in stored(any_bench)].count(MUG.id) == 3
    monkeypatch.setenv("STATEGATE_DATABASE_URL", database_url)
    invoke("erase", run.id)
    assert {row.id for row in stored(any_bench)} == {SCAN.id}


def test_an_open_run_goes_on_after_its_files_are_erased(any_bench, database_url, monkeypatch):
    monkeypatch.setenv("STATEGATE_DATABASE_URL", database_url)
    run, other = (any_bench.run(desk, {"photo": MUG}, ok) for _ in range(2))
    assert json.loads(invoke("erase", run.id, "--json").stdout) == {"attachments": 1}
    assert sent(run.say("Well?").model) == []
    assert "no longer stored" in run.model.requests[-1].text
    assert sent(other.say("Well?").model) == [MUG.content]
    invoke("erase", other.id)
    invoke("verify")
    if any_bench.database.is_sqlite:
        files = Path(database_url.removeprefix("sqlite:///")).parent.glob("test.db*")
        assert {MUG.content in each.read_bytes() for each in files} == {False}


def test_files_go_with_their_person_and_their_run_and_uploads_lapse(any_bench):
    bench = any_bench
    runs = [bench.run(desk, {"user": x, "photo": y}, ok) for x, y in (("ada", MUG), ("bo", SCAN))]
    for run in runs:
        run.sleep(timedelta(hours=1))
    with pytest.raises(sg.InputError, match="ended"):
        runs[1].say("One more.", [photo(3)])
    bench.memory.forget("ada", journal=True)
    assert {row.id for row in stored(bench)} == {SCAN.id, photo(3).id}
    later = bench.now + timedelta(days=8)
    prune(bench.database, later, later, {})
    assert stored(bench) == []
    assert not bench.database.read(verify).findings


def test_pruning_an_old_run_leaves_a_new_upload_of_the_same_file(bench):
    run = bench.run(desk, {"photo": MUG}, ok).sleep(timedelta(hours=1))
    later = bench.now + timedelta(days=1)
    uploads = schema.attachments.update().where(schema.attachments.c.meant_for == run.id)
    bench.database.write(lambda c: c.execute(uploads.values(at=later)))
    assert prune(bench.database, later, later, {}).runs == 1
    assert [row.meant_for for row in stored(bench)] == [run.id]


def test_an_upload_is_for_one_workflow(any_bench):
    reference = uploaded(any_bench)
    run, other = (any_bench.run(desk, x, ok) for x in ({"photo": reference}, {}))
    for taken in (reference, upload(MUG, run.id, any_bench.database)):
        with pytest.raises(sg.InputError, match="another run's"):
            other.signal("say", text="Look.", attachments=[taken])
        assert sent(run.signal("say", text="Look.", attachments=[taken]).model) == [MUG.content]


def test_a_lapsed_upload_is_refused(bench):
    reference, past = uploaded(bench), bench.now - timedelta(days=1)
    bench.database.write(lambda c: c.execute(schema.attachments.update().values(lapses_at=past)))
    with pytest.raises(sg.InputError, match="Attach it again"):
        bench.run(desk, {"photo": reference}, ok)


def test_a_reference_outlasts_a_typed_input_and_a_batchs_row(bench):
    fields = {"photo": uploaded(bench)}
    assert sent(bench.run(desk, Ticket(**fields), ok).say("Look.").model) == [MUG.content]
    assert json.loads(Inputs(Ticket, {}).item(json.dumps(fields)).input) == fields


def test_two_uploads_of_a_file_make_the_same_input_so_that_a_repeat_is_known(bench):
    first, second = (bench.run(desk, {"photo": MUG}, ok).events[0] for _ in range(2))
    assert first.input == second.input
    assert first.input["photo"] == MUG.model_dump()


def test_erasing_and_forgetting_leave_anothers_upload_of_the_same_bytes(
    any_bench, database_url, monkeypatch
):
    monkeypatch.setenv("STATEGATE_DATABASE_URL", database_url)
    pending = uploaded(any_bench)
    erased, forgotten = (any_bench.run(desk, {"photo": MUG}, ok) for _ in range(2))
    invoke("erase", erased.id)
    forgotten.sleep(timedelta(hours=1))
    any_bench.memory.forget("ada", journal=True)
    assert len(stored(any_bench)) == 1
    assert sent(any_bench.run(desk, {"photo": pending}, ok).say("Look.").model) == [MUG.content]


def test_erasing_leaves_no_name_in_any_table(any_bench, database_url, monkeypatch):
    def tables_with_names():
        tables = schema.metadata.sorted_tables
        held = {each.name: any_bench.rows(each) for each in tables}
        held[schema.journal.name] = [entries_in(row) for row in held[schema.journal.name]]
        return [name for name, rows in held.items() if "mug-" in str(rows)]

    monkeypatch.setenv("STATEGATE_DATABASE_URL", database_url)
    script = in_order([call("fetch"), call("fetch", which="svg")], "Thanks.")
    run = any_bench.run(desk, {"photo": MUG, "passport": photo(4)}, script).say("Look.", [photo(3)])
    told = run.model.requests[-1].text
    assert [f"mug-{n}.png" in told for n in (1, 2, 3, 4)] == [True, True, True, False]
    assert tables_with_names() == ["stategate_attachments"]
    invoke("erase", run.id)
    assert tables_with_names() == []


async def test_commands_attach_and_temporal_never_holds_the_bytes(
    world, temporal, sqlite_url, tmp_path, monkeypatch
):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal.address)
    monkeypatch.setenv("STATEGATE_TASK_QUEUE", world.queue)
    monkeypatch.setenv("STATEGATE_DATABASE_URL", sqlite_url)
    monkeypatch.setattr("stategate.cli.runs.chat.find_agent", lambda name: desk)
    monkeypatch.chdir(tmp_path)
    contents = [png(shade, 900, 900) for shade in range(4)]
    for number, content in enumerate(contents):
        Path(f"my {number}.png").write_bytes(content)
    async with world.worker([desk], ok):
        given = ("--attach", "photo=my 0.png", "--attach", "more[]=my 1.png")
        await stategate("run", "desk", "-w", world.queue, *given)
        typed = "/attach none.png\n/attach my\\ 2.png\nLook.\n"
        chat = await stategate("chat", "desk", "-w", world.queue, typed=typed)
        assert "none.png: the file cannot be opened" in chat.stderr
        reference = json.loads((await stategate("attach", "my 3.png")).stdout)
        run = sg.RunHandle(world.client, world.queue)
        await world.raw(run).execute_update("say", {"text": "And.", "attachments": [reference]})
        await run.until_waiting()
        assert sent(world.model) == contents
        history = await world.raw(run).fetch_history()
        await world.raw(run).terminate()
    kept = b"".join(each.SerializeToString() for each in history.events)
    kept += "".join(each.model_dump_json() for each in world.events(run)).encode()
    assert reference["id"].encode() in kept
    assert b"my 3.png" not in kept
    assert [x for x in (b"IHDR", base64.b64encode(png())[:12]) if x in kept] == []
