"""Sessions, keys, settings and the list, with no server."""

from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest
from click.testing import CliRunner

from stategate import SetupError
from stategate.agent.approvers import Approver, Approvers
from stategate.cli import main
from stategate.cli.develop.dev import signed_in_as
from stategate.inbox.access import MAX_SESSIONS, SESSION_SECONDS, Access
from stategate.inbox.case import read_case
from stategate.inbox.keys import read_keys
from stategate.inbox.queue import Queue
from stategate.testing.bench import Bench
from stategate.testing.scripted import call
from tests.inbox.office import IBAN, people, token_of, wire, wiring


def test_a_session_ends_with_time_or_after_too_many_newer_ones():
    now = [0]
    access = Access(people(), clock=lambda: now[0])
    sam = access.sign_in(token_of("sam"), by_link=False)
    first, *rest = (
        access.sign_in(token_of("dana"), by_link=False) for _ in range(MAX_SESSIONS + 1)
    )
    assert access.by_session(first) is None
    assert {access.by_session(each).name for each in (sam, *rest)} == {"sam", "dana"}
    now[0] = SESSION_SECONDS
    assert access.by_session(sam) is None


@pytest.mark.parametrize(
    ("approvers", "options", "cause"),
    [
        (Approvers(), {}, "nobody could sign in"),
        (Approvers({"*": Approver(token_sha256="a")}), {}, "nobody could sign in"),
        (Approvers(dict.fromkeys("ab", Approver(token_sha256="a"))), {}, "the same token"),
        (people(), {"header": "X-User"}, "together"),
        (people(), {"header": "X-User", "proxies": ["*"]}, "IP address"),
        (people(), {"url": "https://example.com/inbox"}, "a scheme and a host"),
    ],
)
def test_unsafe_settings_are_refused(approvers, options, cause):
    with pytest.raises(SetupError, match=cause):
        Access(approvers, **options)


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
        return bench.database.read(lambda connection: read_case(connection, run.id, {})).model_texts

    bench = Bench(approvers=people())
    assert marked("Rent") == ["Rent"]
    assert marked(IBAN) == []


def test_the_list_follows_roles_escalation_and_answers(database_url):
    bench, queue = Bench(database_url, approvers=people()), Queue()
    with closing(bench.database):
        run = bench.run(wire, {"iban": IBAN, "asked_by": "Kim"}, wiring)
        (item,) = bench.database.read(queue.read)
        assert item.is_for("dana", {"finance"}, bench.now)
        assert not item.is_for("kim", {"finance"}, bench.now)
        assert not item.is_for("bo", {"board"}, bench.now)
        assert item.is_for("bo", {"board"}, bench.now + timedelta(hours=1))
        assert not replace(item, only_for="ada").is_for("dana", {"finance"}, bench.now)

        run.approve("dana")
        (item,) = bench.database.read(queue.read)
        assert not item.is_for("dana", {"finance"}, bench.now)
        run.approve("erin")
        assert bench.database.read(queue.read) == []
