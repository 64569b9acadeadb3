"""Roles, M of N, signatures and notices."""

import base64
import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from stategate import (
    Agent,
    Approval,
    Budget,
    Effect,
    Fact,
    Graph,
    InputError,
    Origin,
    SetupError,
    Toolbox,
    UserWords,
    allow,
)
from stategate.agent.approvers import Approver, Approvers, sign
from stategate.gate import events as e
from stategate.gate.signals import read_signal
from stategate.testing import in_order
from stategate.testing.bench import Bench
from stategate.testing.scripted import call
from tests.wallet import balances, fill, wallet_agent, wallet_graph

ASK = [call("spend", wallet="a", cents=30), call("ask_for_review")]


def waiting(bench, *, job=None, turn=ASK, budget=None, **approval):
    agent = wallet_agent(graph=wallet_graph(**approval), budget=budget or Budget())
    return bench.run(agent, job or {}, lambda _: turn)


def bench_with(**options):
    bench = Bench(**options)
    fill(bench.database, a=100)
    return bench


def test_dana_and_dana_are_one_person_and_the_requester_is_none():
    bench = bench_with()
    run = waiting(bench, job={"asked_by": "Eve"}, approvers=2).approve("Dana")
    for name, cause in [("dana ", "already"), ("da\u200bna", "already"), ("eve", "made this")]:
        with pytest.raises(InputError, match=cause):
            run.approve(name)
    assert balances(bench.database) == {"a": 100}
    assert run.approve("Omar").result.reason == "approved by dana, omar"
    assert [each.verified for each in run.events if isinstance(each, e.Answered)] == [False, False]


def test_roles_widen_on_escalation():
    people = {"dana": Approver(roles={"finance"}), "omar": Approver(roles={"director"})}
    bench = bench_with(approvers=Approvers(people))
    later = {"escalate_after": timedelta(minutes=10), "escalate_to": ["director"]}
    run = waiting(bench, roles=["finance"], **later)
    for name, cause in [("omar", "lacks the role finance"), ("eve", "not among")]:
        with pytest.raises(InputError, match=cause):
            run.approve(name)
    assert run.sleep(timedelta(minutes=10)).approve("omar").result.outcome == "committed"


def test_roles_with_no_list_of_approvers_are_refused_at_the_start():
    with pytest.raises(SetupError, match="STATEGATE_APPROVERS"):
        waiting(bench_with(), roles=["finance"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "names nobody"), ("[dana]\nrole='x'", "role"), ("[dana]\nkey='x'", "keygen"),
     ("[dana", "cannot read"), ("[dana]\n[Dana]", "same name")],
)  # fmt: skip
def test_a_faulty_list_of_approvers(tmp_path, monkeypatch, text, cause):
    (tmp_path / "people.toml").write_text(text)
    monkeypatch.setenv("STATEGATE_APPROVERS", str(tmp_path / "people.toml"))
    with pytest.raises(SetupError, match=cause):
        Approvers.from_env()


def keypair():
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    return private, Approver(key=base64.b64encode(key.public_key().public_bytes_raw()).decode())


def signature(key, run, name, subject, **fields):
    return sign(key, read_signal(name, json.dumps(fields)), run.id, subject)


def test_a_signature_covers_the_run_the_request_and_the_verdict():
    (dana_key, dana), (omar_key, omar) = keypair(), keypair()
    bench = bench_with(approvers=Approvers({"dana": dana, "omar": omar}))
    run, other = waiting(bench), waiting(bench)
    request = run.status.pending.request
    fields = {"by": "dana", "request": request}
    for forged in [
        None,
        "not base64!",
        signature(omar_key, run, "approve", request, **fields),
        signature(dana_key, other, "approve", request, **fields),
        signature(dana_key, run, "reject", request, **fields),
        signature(dana_key, run, "approve", request, **fields, note="only if..."),
    ]:
        with pytest.raises(InputError, match="sign"):
            run.signal("approve", **fields, signature=forged)
    with pytest.raises(InputError, match="name the request"):
        run.signal(
            "approve", by="dana", signature=signature(dana_key, run, "approve", request, by="dana")
        )
    run.signal(
        "approve", **fields, signature=signature(dana_key, run, "approve", request, **fields)
    )
    assert run.result.outcome == "committed"
    assert [each.verified for each in run.events if isinstance(each, e.Answered)] == [True]


def test_a_signed_resume_thaws_one_freeze_only():
    key, dana = keypair()
    bench = bench_with(approvers=Approvers({"dana": dana}))
    run = waiting(bench, turn=call("get_balance", wallet="a"), budget=Budget(hops=1))
    fields = {"by": "dana", "hops": 1}
    signed = signature(key, run, "resume", run.status.freeze.id, **fields)
    assert run.signal("resume", **fields, signature=signed).status.spent.hops == 2
    with pytest.raises(InputError, match="signature"):
        run.signal("resume", **fields, signature=signed)


class Words(Fact):
    text: Annotated[str, UserWords]


class Send(Effect):
    to: Annotated[str, Origin(UserWords)]


class Sending(Graph):
    input = Words
    send = allow(Send, review=Approval(remind_after=timedelta(minutes=5)), final=True)


@pytest.fixture
def webhook():
    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            server.last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not server.outages:
                server.texts.append(server.last["text"])
            self.send_response(server.outages.pop() if server.outages else 200)
            self.send_header("Retry-After", "10")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.texts, server.outages, server.url = [], [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_sent_back_three_times_with_a_restart_gives_one_commit_and_one_notice_each(webhook):
    bench = bench_with(webhook=webhook.url)
    run, requests = waiting(bench), []
    for _ in range(3):
        requests.append(run.status.pending.request)
        run.revise(note="Again, please.")
    requests.append(run.status.pending.request)
    run.upgrade(wallet_agent()).sleep(timedelta(minutes=1)).approve()
    assert balances(bench.database) == {"a": 70}
    assert len(set(requests)) == len(webhook.texts) == 4
    assert all(request in text for request, text in zip(requests, webhook.texts, strict=True))


def test_a_reminder_is_sent_once_and_outside_text_is_neither_markup_nor_a_link(
    webhook, monkeypatch
):
    monkeypatch.setenv("STATEGATE_INBOX_URL", "https://inbox.example/")

    def pay(call: Send) -> None:
        pass

    tools = Toolbox()
    tools.body(pay)
    agent = Agent(name="send", graph=Sending, tools=tools, instructions="Send.")
    to = "<!channel> https://evil.example/x www.evil.example"
    run = Bench(webhook=webhook.url).run(agent, {"text": to}, in_order(call("send", to=to)))
    run.sleep(timedelta(minutes=6)).sleep(timedelta(minutes=6))
    assert [text.startswith("Reminder") for text in webhook.texts] == [False, True]
    first, _, link = webhook.texts[0].split("\n")
    assert first == "Send: to “&lt;!channel&gt; https[:]//evil.example/x www[.]evil.example”"
    assert link == run.status.link == f"https://inbox.example/runs/{run.id}"
    assert (webhook.last["unfurl_links"], webhook.last["unfurl_media"]) == (False, False)


def test_a_notice_is_delivered_in_the_end_and_its_failure_shows_until_then(webhook):
    webhook.outages = [429] * 5
    run = waiting(bench_with(webhook=webhook.url))
    assert (run.status.is_waiting, run.status.notice_error) == (True, "HTTP 429")
    run.sleep(timedelta(seconds=9))
    assert len(webhook.outages) == 4  # it was asked to wait for ten
    for _ in range(5):
        assert webhook.texts == []
        run.sleep(timedelta(minutes=1))
    assert (len(webhook.texts), run.status.notice_error) == (1, None)


def test_a_failing_webhook_holds_up_no_answer(webhook):
    webhook.outages = [503] * 9
    assert waiting(bench_with(webhook=webhook.url)).approve().result.outcome == "committed"


def test_a_budget_runs_out_late_and_a_person_is_told(webhook):
    bench = bench_with(webhook=webhook.url)
    run = waiting(bench, turn=[ASK[0], call("finish")], budget=Budget(hops=1))
    assert run.status.frozen
    assert "is frozen" in webhook.texts[0]
    with pytest.raises(InputError, match="not the one waiting"):
        run.signal("resume", by="dana", hops=1, freeze="an older one")
    assert run.signal("resume", by="dana", hops=1).result.outcome == "committed"
    assert balances(bench.database) == {"a": 70}
