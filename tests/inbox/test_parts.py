"""Sessions, keys, settings and the list, with no server."""

import shutil
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from stategate import SetupError
from stategate.agent.approvers import Approver, Approvers
from stategate.audit.pruning import prune
from stategate.cli import main
from stategate.cli.develop.dev import signed_in_as
from stategate.gate.audience import Person
from stategate.inbox import Access, Desk, lists
from stategate.inbox.case import read_case
from stategate.inbox.keys import read_keys
from stategate.inbox.lists import Wanted
from stategate.inbox.sessions import LASTS, MOST, Sessions
from stategate.storage import Database, schema
from stategate.testing.bench import Bench
from stategate.testing.scripted import call
from tests.fixtures.record import agents
from tests.inbox.office import IBAN, people, token_of, wire, wiring
from tests.shop import open_ticket, refunding
from workflows.refund import refund


def test_a_session_ends_with_time_or_after_too_many_newer_ones(any_bench):
    def begin(name):
        any_bench.now += timedelta(seconds=1)
        return sessions.begin(*access.by_token(token_of(name), is_link=False))

    any_bench.database.migrate()
    access = Access(people())
    sessions = Sessions(any_bench.database, access, lambda: any_bench.now)
    sam, first, *rest = begin("sam"), *(begin("dana") for _ in range(MOST + 1))
    assert sessions.owner(first) is None
    assert {sessions.owner(each) for each in (sam, *rest)} == {"sam", "dana"}
    any_bench.now += LASTS
    assert sessions.owner(rest[-1]) is None


@pytest.mark.parametrize(
    ("approvers", "options", "cause"),
    [
        (Approvers(dict.fromkeys("ab", Approver(token_sha256="a"))), {}, "the same token"),
        (people(), {"header": "X-User"}, "together"),
        (people(), {"header": "X-User", "proxies": ["*"]}, "IP address"),
        (people(), {"url": "https://example.com/inbox"}, "a scheme and a host"),
    ],
)
def test_unsafe_settings_are_refused(approvers, options, cause):
    with pytest.raises(SetupError, match=cause):
        Access(approvers, **options)


def test_nobody_signs_in_as_the_entry_for_users():
    assert not Access(Approvers({"*": Approver(token_sha256="a")})).admits_anybody


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [([], 1, "stategate keygen"), (["--host", "192.0.2.1"], 2, "give --url")],
)
def test_the_command_does_not_start_open_to_all(arguments, code, cause):
    result = CliRunner().invoke(main, ["inbox", *arguments])
    assert result.exit_code == code
    assert cause in result.output


def test_dev_signs_in_as_somebody_who_can_answer(tmp_path, monkeypatch):
    monkeypatch.setattr("getpass.getuser", lambda: "Erin")
    assert signed_in_as(None, Approvers(), tmp_path) == "erin"
    assert signed_in_as(None, people(), tmp_path) == "erin"
    assert signed_in_as("Sam", people(), tmp_path) == "sam"
    with pytest.raises(SetupError, match="dana, erin, sam"):
        signed_in_as("kim", people(), tmp_path)

    monkeypatch.setattr("getpass.getuser", lambda: {}["a user id with no name"])
    assert signed_in_as(None, people(), tmp_path) == "dana"
    signing = people(tmp_path)
    (tmp_path / "dana.key").unlink()
    assert signed_in_as(None, signing, tmp_path) == "erin"


def test_a_key_belongs_to_whoever_has_its_public_half(tmp_path):
    approvers = people(tmp_path)
    (tmp_path / "sam.key").replace(tmp_path / "dana.key")
    assert set(read_keys(tmp_path, approvers)) == {"sam", "erin"}
    assert read_keys(tmp_path, people()) == {}
    with pytest.raises(SetupError, match="belongs to"):
        read_keys(tmp_path / "elsewhere", approvers)
    (tmp_path / "erin.key").write_text("not a key")
    with pytest.raises(SetupError, match=r"erin\.key is no Ed25519 key"):
        read_keys(tmp_path, approvers)


def test_a_text_is_the_models_only_if_nothing_else_supplied_it():
    def marked(memo):
        run = bench.run(wire, {"iban": IBAN}, lambda turn: call("send_wire", memo=memo, parts=1))
        dana = Person("dana", {"finance"})
        return bench.database.read(lambda c: read_case(c, run.id, {}, dana, False)).model_texts

    bench = Bench(approvers=people())
    assert marked("Rent") == ["Rent"]
    assert marked(IBAN) == []


def listed(database, name, *roles, tenants=None, **wanted):
    who = Person(name, set(roles), tenants)
    return [
        x.row.id for x in database.read(lambda c: lists.waiting(c, who, Wanted(**wanted))).items
    ]


def decided(database, name, *roles, tenants=None, **wanted):
    who = Person(name, set(roles), tenants)
    found = database.read(lambda connection: lists.history(connection, who, Wanted(**wanted)))
    return [(row.person, row.did, row.note) for row in found.items]


def test_the_lists_follow_roles_tenants_escalation_and_answers(database_url):
    bench = Bench(database_url, approvers=people())
    with closing(database := bench.database):
        run = bench.run(wire, {"iban": IBAN, "asked_by": "Kim", "firm": "acme"}, wiring)
        assert listed(database, "dana", "finance", tenants={"acme"}) == [run.id]
        for tenants in ({"Acme"}, {"%"}, set()):
            assert listed(database, "dana", "finance", tenants=tenants) == []
        assert listed(database, "kim", "finance") == listed(database, "bo", "board") == []
        bench.execute(schema.runs.update().values(escalate_at=bench.now))
        assert listed(database, "bo", "board") == [run.id]

        run.signal("approve", by="dana", note=f"Fine for {IBAN}")
        assert (listed(database, "dana", "finance"), listed(database, "erin", "finance")) == (
            [],
            [run.id],
        )
        assert decided(database, "erin", "finance") == [("dana", "approve", "Fine for •••")]
        assert decided(database, "kim", "finance") == decided(database, "sam", "support") == []
        assert decided(database, "erin", "finance", tenants={"globex"}) == []


def test_a_search_takes_names_amounts_and_ids_as_people_type_them(any_bench):
    database, found = any_bench.database, {}
    for number, (name, amount) in enumerate({"Ben": "780.00", "Zoë Ångström": "1200.00"}.items()):
        ticket = open_ticket(database, number, customer=f"C-{number}", name=name)
        found[number] = [any_bench.run(refund, ticket, refunding(amount)).id]
    for text in ("ben", " BEN 780 ", "$780.00", "c-0", "T-0"):
        assert listed(database, "dana", text=text) == found[0]
    for text in ("ÅNGSTRÖM", "zoe\u0308", "1,200", "1200.00"):
        assert listed(database, "dana", text=text) == found[1]
    for text in ("%", "_", "ben zoë", "' OR 1=1"):
        assert listed(database, "dana", text=text) == []


def test_decisions_go_when_their_run_is_pruned(any_bench):
    database = any_bench.database
    any_bench.run(refund, open_ticket(database), refunding("780.00")).reject("dana", "No photo.")
    assert decided(database, "erin", text="photo ada") == [("dana", "reject", "No photo.")]
    later = any_bench.now + timedelta(days=1)
    assert prune(database, later, later, {}).runs == 1
    assert any_bench.rows(schema.decisions) == []


async def test_what_an_earlier_version_stored_is_listed(tmp_path):
    stored = Path(__file__).parents[1] / "fixtures/1/stategate.db"
    with closing(Database(f"sqlite:///{shutil.copy(stored, tmp_path)}")) as database:
        await Desk(agents(), database, None, Approvers()).catch_up()
        assert len(listed(database, "erin")) == 4
        assert len(listed(database, "erin", text="780.00")) == 1
        assert decided(database, "erin") == [("dana", "approve", "")] * 2
