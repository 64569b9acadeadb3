"""The inbox over plain HTTP, against real Temporal, with unsigned approvals."""

import asyncio
import html
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
import pytest_asyncio

from stategate import SetupError
from stategate.agent.approvers import Approvers
from stategate.audit import explain
from stategate.audit.verification import verify
from stategate.gateway import local_gateway
from stategate.inbox import Access, Desk, serve_inbox
from stategate.inbox.app import build_app
from tests.attachments.files import document, photo
from tests.inbox.office import AGENTS, IBAN, open_office, people, token_of
from tests.world import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def office(temporal, tmp_path_factory):
    async with open_office(temporal, tmp_path_factory.mktemp("office"), signed=False) as opened:
        yield opened


@asynccontextmanager
async def visiting(url, name=None):
    options = {"follow_redirects": True, "timeout": 90, "trust_env": False, "verify": False}
    # A connection that is kept could be closed by the server just as it is used again.
    async with httpx2.AsyncClient(base_url=url, headers={"Connection": "close"}, **options) as web:
        if name:
            (await web.post("/sign-in", data={"token": token_of(name)})).raise_for_status()
        yield web


@pytest_asyncio.fixture(loop_scope="module")
async def dana(office):
    async with visiting(office.url, "dana") as web:
        yield web


async def form_of(web, run):
    """The hidden fields of the run's page, once it waits."""
    await run.until_waiting()
    page = (await web.get(f"/runs/{run.id}")).text
    found = re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', page)
    return {name: html.unescape(value) for name, value in found}


async def answer(web, run, do, form=None, **fields):
    form = form or await form_of(web, run)
    return await web.post(f"/runs/{run.id}", data=form | {"do": do} | fields)


async def test_sending_back_needs_a_note_and_brings_a_new_request(office, dana):
    run = await office.refund()
    first = await form_of(dana, run)
    assert "Write a note" in (await answer(dana, run, "send_back")).text
    assert "You sent this back" in (await answer(dana, run, "send_back", note="Check.")).text
    assert (await form_of(dana, run))["subject"] != first["subject"]


async def test_a_frozen_run_resumes_but_not_from_an_earlier_freezes_page(office, dana):
    run = await office.refund("hasty")
    assert run.id in (await dana.get("/?kind=resume")).text
    assert run.id not in (await dana.get("/?kind=approve")).text
    first = await form_of(dana, run)
    for hops, refusal in (("", "say how much"), ("many", "whole number"), ("-1", "refused")):
        assert refusal in (await answer(dana, run, "resume", hops=hops)).text

    assert (await answer(dana, run, "resume", first, hops="1")).status_code == 200
    assert (await run.until_waiting()).frozen
    assert (
        "changed while your page was open"
        in (await answer(dana, run, "resume", first, hops="9")).text
    )
    assert (await run.status()).limits.hops == 2

    await answer(dana, run, "resume", hops="9", note="It was nearly done")
    assert (await run.until_waiting()).pending
    assert "It was nearly done" in (await dana.get("/history")).text


@pytest.mark.parametrize(("do", "status"), [("arrived", "delivered"), ("not_arrived", "failed")])
async def test_two_people_approve_and_one_settles_an_unknown_outcome(office, dana, do, status):
    run = await office.start("wire", {"iban": IBAN, "times_out": True})
    assert "It needs another approver" in (await answer(dana, run, "approve")).text
    assert run.id not in (await dana.get("/")).text
    async with visiting(office.url, "erin") as erin:
        assert run.id in (await erin.get("/")).text
        await answer(erin, run, "approve")
    await run.until_waiting()

    assert run.id in (await dana.get("/?kind=reconcile")).text
    page = (await dana.get(f"/runs/{run.id}")).text
    assert "the bank hung up" in page
    assert IBAN not in page
    await answer(dana, run, do)
    assert [each.status for each in (await run.result()).effects] == [status]


@pytest.mark.parametrize(("name", "asked_by"), [("sam", "billing"), ("dana", "Dana")])
async def test_a_run_is_hidden_from_other_roles_and_from_its_requester(office, name, asked_by):
    run = await office.start("wire", {"iban": IBAN, "asked_by": asked_by})
    async with visiting(office.url, "erin") as erin, visiting(office.url, name) as other:
        form = await form_of(erin, run)
        await answer(erin, run, "approve", form, note=f"About {run.id}")
        assert run.id in (await erin.get("/history")).text
        for path in ("/", "/history", f"/?q={run.id}", f"/runs/{run.id}"):
            page = await other.get(path)
            assert f"/runs/{(await run.status()).run}" not in page.text
        assert page.status_code == 404
        form["csrf"] = re.search(r'name="csrf" value="(\w+)"', page.text)[1]
        assert (await answer(other, run, "reject", form)).status_code == 404
    assert (await run.status()).pending.approved_by == ["erin"]


async def test_sensitive_values_are_masked_and_a_mask_is_never_saved(office, dana):
    run = await office.start("wire", {"iban": IBAN})
    for path in ("/", f"/runs/{run.id}"):
        assert IBAN not in (page := (await dana.get(path)).text)
    assert ("Rent for •••" in page, "Reveal them" in page) == (True, False)
    assert run.id not in (await dana.get("/", params={"q": IBAN})).text
    shown = {"text.1.memo": "Rent for •••", "json.1.parts": "1"}
    for edit, refusal in (
        ({}, "Nothing was changed"),
        ({"text.1.memo": "Lease for •••"}, "masked part"),
        ({"json.1.parts": "two"}, "has to be JSON"),
        ({"text.1.iban": "GB00"}, "not permitted"),
    ):
        assert refusal in (await answer(dana, run, "edit", **shown | edit)).text

    await answer(dana, run, "edit", **shown | {"json.1.parts": "2"})
    pending = (await run.until_waiting()).pending
    assert pending.effects[0]["arguments"]["parts"] == 2
    assert pending.origins["memo"] == "the model"


async def test_somebody_entitled_reveals_a_value_and_the_journal_says_so(office, dana):
    run = await office.start("wire", {"iban": IBAN})
    async with visiting(office.url, "erin") as erin:
        for has_ended in (False, True):
            if has_ended:
                await answer(dana, run, "reject")
            refused = await answer(dana, run, "reveal")
            assert (refused.status_code, IBAN in refused.text) == (409, False)
            assert IBAN in (await answer(erin, run, "reveal")).text
            assert IBAN not in (await erin.get(f"/runs/{run.id}")).text
    lines = office.database.read(lambda connection: explain(connection, run.id)).lines
    assert sum("shown to erin" in line for line in lines) == 2
    assert not office.database.read(verify).findings


async def test_a_session_is_good_in_another_process_until_its_token_is_revoked(office, dana):
    run = await office.refund()
    form, others = await form_of(dana, run), Approvers({"sam": people().people["sam"]})
    for approvers, status in ((others, 401), (people(), 200)):
        desk = Desk(AGENTS, office.database, office.client, approvers)
        async with serve_inbox(desk, Access(approvers)) as url, visiting(url) as web:
            web.cookies = dict(dana.cookies)
            assert (await answer(web, run, "approve", form)).status_code == status
    assert office.paid(run) == [78000]


async def test_a_form_needs_its_sessions_token_its_origin_and_its_request(office, dana):
    run = await office.refund()
    form, path = await form_of(dana, run) | {"do": "approve"}, f"/runs/{run.id}"
    async with visiting(office.url, "dana") as elsewhere:
        others = (await form_of(elsewhere, run))["csrf"]
    for csrf in ("", "é", others):
        assert (await dana.post(path, data=form | {"csrf": csrf})).status_code == 403
    for origin in ("null", "https://other.example", "http://127.0.0.1:1"):
        assert "another site" in (await dana.post(path, headers={"Origin": origin})).text
    assert (await dana.post(path, data={"csrf": form["csrf"], "do": "approve"})).status_code == 409
    assert (await dana.post(path, data=form | {"do": "say"})).status_code == 409
    await dana.get(path, params=form)
    assert (await run.status()).pending.approved_by == []

    await dana.post(path, data=form, headers={"Origin": office.url})
    assert (await run.result()).outcome == "committed"
    assert "You approved this, and it was paid" in (await dana.post(path, data=form)).text
    assert office.paid(run) == [78000]


async def test_a_terminated_run_cannot_be_answered_and_leaves_the_list(office, dana):
    run = await office.refund()
    form = await form_of(dana, run)
    await office.client.get_workflow_handle(run.id).terminate()
    assert (await answer(dana, run, "approve", form)).status_code == 409

    async def is_unlisted():
        return run.id not in (await dana.get("/")).text

    assert await eventually(is_unlisted)


async def test_silence_is_not_shown_as_a_refusal(office, dana, monkeypatch):
    run = await office.refund()
    monkeypatch.setattr("stategate.inbox.desk.ANSWER_SECONDS", 0)
    response = await answer(dana, run, "reject")
    assert response.status_code == 504
    assert "may still be taken" in response.text


async def test_the_list_has_pages_and_the_oldest_comes_first(office, dana, monkeypatch):
    older, newer = await office.refund(), await office.refund()
    page = (await dana.get("/")).text
    assert page.index(older.id) < page.index(newer.id)
    monkeypatch.setattr("stategate.inbox.lists.PAGE_SIZE", 1)
    last = (await dana.get("/?page=999")).text
    assert (newer.id in last, older.id in last, 'rel="prev"' in last) == (True, False, True)


@pytest.mark.parametrize(
    "path",
    [
        "/?page=0",
        "/?kind=x",
        "/runs/<b>",
        "/runs/%00",
        "/history?kind=x",
        "/x",
        "/static/..%2Fapp.py",
    ],
)
async def test_what_does_not_exist_is_not_found(dana, path):
    response = await dana.get(path)
    assert response.status_code == 404
    assert "<b>'" not in response.text
    assert response.headers["content-security-policy"].startswith("default-src 'none'")


async def test_another_host_name_is_refused(dana):
    for host in ("rebound.example", "127.0.0.1.rebound.example:80", "[", ""):
        assert (await dana.get("/", headers={"Host": host})).status_code == 421


async def test_a_form_of_unknown_or_great_length_is_refused(office):
    async def endless():
        yield b"token=x"

    transport = httpx2.ASGITransport(build_app(office.desk, Access(people())))
    async with httpx2.AsyncClient(transport=transport, base_url=office.url) as web:
        assert (await web.post("/sign-in", data={"token": "x" * 10**6})).status_code == 413
        assert (await web.post("/sign-in", content=endless())).status_code == 411


async def test_signing_in_and_out(office):
    async with visiting(office.url) as web:
        for path in ("/", "/history", "/runs/x", f"/sign-in?token={token_of('dana')}"):
            assert (await web.get(path)).status_code == 401
        form = {"token": token_of("dana"), "then": "//other.example/runs/x"}
        response = await web.post("/sign-in", data=form, follow_redirects=False)
        assert response.headers["location"] == "/"
        assert {"HttpOnly", "SameSite=lax"} <= set(response.headers["set-cookie"].split("; "))

        copied = dict(web.cookies)
        csrf = re.search(r'name="csrf" value="(\w+)"', (await web.get("/")).text)[1]
        await web.post("/sign-out", data={"csrf": csrf})
        web.cookies = copied
        assert (await web.get("/")).status_code == 401


async def test_the_link_of_a_local_inbox_signs_in(office):
    run = await office.refund()
    async with local_gateway([], office.database, office.client, user="Erin") as link:
        url = link.partition("/sign-in")[0]
        async with visiting(url) as web:
            assert run.id in (await web.get(link)).text
            await answer(web, run, "approve")
        with pytest.raises(SetupError, match="cannot listen"):
            async with serve_inbox(office.desk, Access(people()), port=httpx2.URL(url).port):
                pass
    assert (await run.result()).reason == "approved by erin"


@pytest.mark.parametrize(("proxy", "status"), [("127.0.0.0/8", 200), ("192.0.2.1", 401)])
async def test_only_a_trusted_proxy_names_people(office, proxy, status):
    access = Access(people(), url="https://inbox.example", header="X-User", proxies=[proxy])
    headers = {"Host": "inbox.example", "X-User": "Dana", "X-Forwarded-For": "192.0.2.1"}
    async with serve_inbox(office.desk, access) as url, visiting(url) as web:
        assert (await web.get("/", headers=headers)).status_code == status
        for names in (["mallory"], ["dana", "sam"]):
            assert (await web.get("/", headers=[("X-User", n) for n in names])).status_code == 401
        token = {"token": token_of("dana")}
        response = await web.post("/sign-in", data=token, follow_redirects=False)
        assert "Secure" in response.headers["set-cookie"]


async def test_without_a_persons_key_the_page_says_so(office, tmp_path):
    run, approvers = await office.refund(), people(tmp_path)
    (tmp_path / "dana.key").unlink()
    desk = Desk(AGENTS, office.database, office.client, approvers, keys=tmp_path)
    async with serve_inbox(desk, Access(approvers)) as url, visiting(url, "dana") as web:
        assert "has no key for dana" in (await web.get(f"/runs/{run.id}")).text


async def test_the_command_serves_until_it_is_stopped(office, temporal, tmp_path, monkeypatch):
    run, file = await office.refund(), tmp_path / "approvers.toml"
    file.write_text(f'[dana]\ntoken_sha256 = "{people().people["dana"].token_sha256}"\n')
    monkeypatch.setenv("STATEGATE_APPROVERS", str(file))
    monkeypatch.setenv("STATEGATE_DATABASE_URL", f"sqlite:///{office.folder / 'office.db'}")
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal.address)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", "from stategate.cli import main; main()", "inbox", "--port", "0"),
        cwd=Path(__file__).parents[2],
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        url = (await process.stdout.readline()).decode().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        async with visiting(url, "dana") as web:
            await answer(web, run, "approve")
    finally:
        process.terminate()
        code = await process.wait()
    assert (code, (await run.result()).outcome) == (0, "committed")


async def test_a_file_is_served_only_with_its_run_to_those_who_may_see_it(office, dana):
    mug, bill, passport = photo(1), document(1, 'x"\r\nSet-Cookie: a.html'), photo(2)
    run = await office.start("mug", {"files": [mug, bill], "passport": passport})
    other = await office.start("mug", {"files": []})

    async def code(web, file, run=run):
        return (await web.get(f"/files/{file.id}/{run.id}")).status_code

    got = await dana.get(f"/files/{bill.id}/{run.id}")
    assert (got.content, got.headers["content-type"]) == (bill.content, "application/pdf")
    assert got.headers["content-disposition"] == f'attachment; filename="{bill.id[:12]}.pdf"'
    assert got.headers["x-content-type-options"] == "nosniff"
    assert (await code(dana, mug), await code(dana, mug, other)) == (200, 404)
    async with visiting(office.url) as nobody, visiting(office.url, "sam") as sam:
        assert (await code(nobody, mug), await code(sam, mug)) == (401, 404)
    async with visiting(office.url, "erin") as erin:
        assert passport.id not in (await erin.get(f"/runs/{run.id}")).text
        assert await code(erin, passport) == 404
        assert f"/files/{passport.id}/" in (await answer(erin, run, "reveal")).text
        assert (await code(erin, passport), await code(dana, passport)) == (200, 404)
