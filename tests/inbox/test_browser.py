"""The inbox in headless Chromium, against real Temporal, with signed approvals."""

import os
import shutil

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from activities.payment import accounts
from samples._provider import Provider, serving
from tests.attachments.files import document, photo
from tests.inbox.office import MARKUP, open_office, token_of

pytestmark = pytest.mark.asyncio(loop_scope="module")
WAIT = 90_000
COMPLAINT = "The espresso machine is dead on arrival. Please refund 780.00."
LEAN = ["--disable-gpu", "--disable-software-rasterizer", "--disable-site-isolation-trials"]
expect.set_options(timeout=WAIT)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def office(temporal, tmp_path_factory):
    async with open_office(temporal, tmp_path_factory.mktemp("office"), signed=True) as opened:
        yield opened


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def window():
    """One for all tests, since opening a window costs more than most of them do."""
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("Chromium is not on PATH")
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=path, args=LEAN, timeout=WAIT)
        context = await launched.new_context(viewport={"width": 1280, "height": 900})
        context.set_default_timeout(WAIT)
        await context.new_page()  # it keeps the window open
        yield context
        await launched.close()


@pytest_asyncio.fixture(loop_scope="module")
async def page(window):
    """A new one each time: the page of a run at work reloads itself, even as it is left."""
    opened = await window.new_page()
    yield opened
    await opened.close()
    await window.clear_cookies()


async def open_as(page, office, name, run=None):
    form = {"token": token_of(name)}
    await page.request.post(f"{office.url}/sign-in", form=form, max_redirects=0)
    await page.goto(f"{office.url}/runs/{run.id}" if run else office.url)


async def sign_in(page, token):
    await page.get_by_label("Personal token").fill(token)
    await press(page, "Sign in")


async def press(page, name, role="button"):
    async with page.expect_navigation():
        await page.get_by_role(role, name=name, exact=role == "button").click()


async def waiting_request(run):
    return (await run.until_waiting()).pending.request


async def shot(page, name):
    if folder := os.environ.get("STATEGATE_RECORD_SCREENS"):
        await page.screenshot(path=f"{folder}/{name}.png", full_page=True)


async def test_a_supervisor_finds_reads_and_approves_a_request(page, office):
    run = await office.refund(customer="C-approved", name="Ben", body=COMPLAINT)
    await open_as(page, office, "dana")
    await expect(page.get_by_role("link", name=run.id)).to_contain_text("2 d 23 h left")
    await press(page, run.id, "link")

    await expect(page.get_by_role("heading", level=1)).to_have_text("Refund 780.00 to Ben")
    await shot(page, "request")
    seen = await page.locator("main").inner_text()
    assert "Amount 780.00 is over 500.00" in seen
    assert COMPLAINT in seen
    assert [x for x in ("request_supervisor_review", "needs_review", "78000") if x in seen] == []
    for fold in await page.locator(".folds summary").all():
        await fold.click()
    await shot(page, "unfolded")
    for row in ("amount 780.00 the model", "balance 0.00 780.00 (+780.00)", "status open closed"):
        await expect(page.get_by_role("row", name=row, exact=True)).to_be_visible()
    await expect(page.get_by_role("img", name="RefundGraph")).to_be_visible()
    link = await page.get_by_role("link", name="Open in Temporal").get_attribute("href")
    assert link.endswith(f"/namespaces/default/workflows/{run.id}/{(await run.status()).run}")

    await press(page, "Approve")
    await expect(page.locator(".notice.good")).to_have_text("You approved this, and it was paid.")
    await shot(page, "paid")
    assert office.paid(run) == [78000]
    await press(page, "Inbox", "link")
    await expect(page.get_by_role("link", name=run.id)).to_have_count(0)


async def test_a_double_click_pays_once_and_says_so(page, office):
    run = await office.refund()
    await open_as(page, office, "dana", run)
    await page.get_by_role("button", name="Approve").evaluate(
        "button => { button.click(); setTimeout(() => button.click(), 200) }"
    )
    await expect(page.locator(".notice.good")).to_have_text("You approved this, and it was paid.")
    await expect(page.get_by_role("alert")).to_have_count(0)
    assert office.paid(run) == [78000]


@pytest.mark.parametrize(
    ("is_spent", "tone", "words"), [(False, "warn", "all was undone"), (True, "bad", "half done")]
)
async def test_the_second_approver_reads_the_first_and_is_told_what_happened(
    page, office, is_spent, tone, words
):
    def decline(charge):
        if is_spent:  # so that the reversal fails too
            spend = accounts.update().filter_by(id="A-2").values(balance_cents=0)
            office.database.write(lambda connection: connection.execute(spend).close())
        return "decline"

    with serving(Provider()) as provider:
        provider.mishap, note = decline, "I rang the payee, who confirmed the invoice. " * 8
        run = await office.payment()
        await office.handle(run, "erin").approve(await waiting_request(run), by="erin", note=note)
        await open_as(page, office, "dana", run)
        theirs, button = page.locator(".answers p"), page.get_by_role("button", name="Approve")
        await expect(theirs).to_have_text(note)
        assert (await button.bounding_box())["y"] - (await theirs.bounding_box())["y"] < 300
        await shot(page, "second")
        await press(page, "Approve")
        await expect(page.locator(f".notice.{tone}")).to_contain_text(words)
        await shot(page, tone)
    await press(page, "Inbox", "link")
    await expect(page.get_by_role("link", name=run.id)).to_have_count(int(is_spent))
    if is_spent:
        await shot(page, "list")
        await press(page, run.id, "link")
        await press(page, "Close")
        await expect(page.get_by_role("status")).to_contain_text("You closed this")


async def test_a_rejection_is_found_later_and_shown_beside_the_next_request(page, office):
    run = await office.refund(customer="C-again", name="Cleo")
    await open_as(page, office, "dana", run)
    await page.get_by_label("Note").fill("No photo of the damage.")
    await press(page, "Reject")
    await expect(page.get_by_role("status")).to_have_text("You rejected this, and it was not paid.")
    assert ((await run.result()).outcome, office.paid(run)) == ("rejected", [])

    await office.start("refund", {"ticket_id": run.ticket}, name=run.id)
    await page.goto(f"{office.url}/runs/{run.id}")
    await expect(page.locator("#related")).to_contain_text(
        "Dana rejected it: No photo of the damage."
    )
    await shot(page, "related")
    await press(page, "History", "link")
    await shot(page, "history")
    await page.get_by_role("searchbox").fill("cleo")
    await press(page, "Search")
    await expect(page.locator(".queue li")).to_contain_text(["UTC"])
    await press(page, "Refund 780.00 to Cleo", "link")
    await expect(page.locator(".answers")).to_contain_text("No photo of the damage.")
    await press(page, "Inbox", "link")
    await page.get_by_role("searchbox").fill("cleo 780")
    await press(page, "Search")
    await expect(page.locator(".queue li")).to_contain_text(["left", "rejected"])


async def test_nothing_that_was_typed_is_lost_or_ignored(page, office):
    run = await office.refund()
    first = await waiting_request(run)
    await open_as(page, office, "dana", run)
    await page.get_by_label("Note").fill("Only the grinder.")
    await page.get_by_text("Change a value").click()
    await page.get_by_label("Amount").fill("9000.00")
    await press(page, "Approve")
    await expect(page.get_by_role("alert")).to_contain_text("changed a value and not saved it")

    await press(page, "Save the change")
    await expect(page.get_by_role("alert")).to_contain_text(
        "may not be more than the order has left"
    )
    await expect(page.get_by_role("alert")).to_contain_text("was 780.00, and you typed 9000.00")
    await expect(page.get_by_label("Note")).to_have_value("Only the grinder.")
    await shot(page, "refused")
    assert await waiting_request(run) == first

    await page.get_by_label("Amount").fill("1,600.00")
    async with page.expect_navigation():
        await page.get_by_label("Amount").press("Enter")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Refund 1,600.00 to Ada")
    await expect(page.locator(".answers p")).to_have_text(
        ["Amount: 780.00 → 1,600.00", "Only the grinder."]
    )
    await shot(page, "edited")
    assert office.paid(run) == []
    await press(page, "Approve")
    await run.result()
    assert office.paid(run) == [160000]


async def test_a_model_obeys_a_note(page, office):
    await open_as(page, office, "dana", await office.refund())
    await page.get_by_label("Note").fill("Make it 600, please.")
    await press(page, "Send back")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Refund 600.00 to Ada")


async def test_a_stale_page_cannot_approve_a_newer_request_and_keeps_its_note(page, office):
    run = await office.refund()
    await open_as(page, office, "dana", run)
    erin = office.handle(run, "erin")
    await erin.revise(await waiting_request(run), by="erin", arguments={"amount": "1900.00"})
    newer = await waiting_request(run)

    await page.get_by_label("Note").fill("Looks right.")
    await press(page, "Approve")
    await expect(page.get_by_role("alert")).to_contain_text("changed while your page was open")
    await expect(page.get_by_role("heading", level=1)).to_contain_text("1,900.00")
    await expect(page.get_by_label("Note")).to_have_value("Looks right.")
    assert (await waiting_request(run), office.paid(run)) == (newer, [])


async def test_a_frozen_run_suggests_an_amount_and_can_be_stopped(page, office):
    run = await office.refund("hasty", body=COMPLAINT)
    await open_as(page, office, "dana", run)
    await expect(page.get_by_label("More tries")).to_have_value("8")
    assert "hops" not in await page.locator("main").inner_text()
    await shot(page, "frozen")
    await press(page, "Stop")
    await expect(page.get_by_role("status")).to_contain_text("You stopped this")
    assert (await run.result()).reason == "stopped by dana"


async def test_nothing_is_shown_or_done_without_signing_in(page, office):
    run = await office.refund()
    await page.goto(f"{office.url}/runs/{run.id}")
    await sign_in(page, token_of("nobody"))
    await expect(page.get_by_role("alert")).to_have_text("That token is unknown.")
    assert "780.00" not in await page.content()

    await sign_in(page, token_of("dana"))
    assert await page.evaluate("document.cookie") == ""
    await page.context.clear_cookies()
    await page.get_by_label("Note").fill("Checked twice.")
    await press(page, "Approve")
    await expect(page.get_by_label("Your note")).to_have_value("Checked twice.")
    await expect(page.get_by_role("alert")).to_contain_text("nothing was sent")
    assert (await run.status()).pending.approved_by == []


async def test_markup_from_a_ticket_or_the_model_is_only_text(page, office):
    run = await office.refund("parrot", body=MARKUP, customer="C-markup", name=MARKUP)
    await open_as(page, office, "dana")
    await expect(page.get_by_role("link", name=run.id)).to_contain_text("<img src=x")
    await expect(page.locator("main img, script")).to_have_count(0)

    await press(page, run.id, "link")
    await expect(page.locator(".said .value").first).to_have_text(MARKUP)
    await expect(page.locator("#question .model .value")).to_have_text(MARKUP + "\\u202e")
    await expect(page.locator("main img, script")).to_have_count(0)


async def test_the_keyboard_alone_signs_in_and_approves(page, office):
    async def enter_on(target):
        for _ in range(80):
            if await target.evaluate("element => element === document.activeElement"):
                async with page.expect_navigation():
                    return await page.keyboard.press("Enter")
            await page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {target}")

    run = await office.refund()
    await page.goto(office.url)
    await expect(page.get_by_label("Personal token")).to_be_focused()
    await page.keyboard.type(token_of("erin"))
    await enter_on(page.get_by_label("Personal token"))
    await enter_on(page.get_by_role("link", name=run.id))
    await enter_on(page.get_by_role("button", name="Approve"))
    assert (await run.result()).reason == "approved by erin"


async def test_a_phone_shows_the_amount_and_the_button_together(page, office):
    async def fits():
        return await page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    run = await office.refund(body=f"{COMPLAINT} {'w' * 60}")
    await page.set_viewport_size({"width": 360, "height": 700})
    await open_as(page, office, "dana")
    assert await fits()
    await press(page, run.id, "link")
    assert await fits()
    await shot(page, "phone")
    assert (await page.get_by_role("button", name="Approve").bounding_box())["height"] >= 44
    for part in (page.get_by_role("heading", level=1), page.get_by_role("button", name="Approve")):
        await expect(part).to_be_in_viewport(ratio=1)
    await press(page, "Approve")
    assert (await run.result()).outcome == "committed"


async def test_the_photo_is_beside_the_decision(page, office):
    files = [document(2, f"{MARKUP}.pdf"), photo(1, 640, 480)]
    run = await office.start("mug", {"files": files, "passport": photo(2)})
    await open_as(page, office, "dana", run)
    image = page.locator("#decision").get_by_role("img", name="An attached image")
    await expect(image).to_have_js_property("naturalWidth", 640)
    await expect(page.get_by_role("list", name="Attachments")).to_contain_text(MARKUP[:40])
    await shot(page, "attachments")
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download the PDF").click()
    assert (await (await download.value).path()).read_bytes() == files[0].content
