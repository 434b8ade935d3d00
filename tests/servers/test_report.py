"""The HTML report, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import missing
from tests.support.story import tell_everything
from tests.support.talk import chat, refs, user

HOSTILE = "</script><!--<script><img src=x onerror=\"document.title='run'\"> $data ${script}"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or missing("Chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def open_report(browser, tmp_path):
    page, trouble = browser.new_page(), []
    file = tmp_path / "audit.html"
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))

    def opened(session):
        file.write_text(session.report(), encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield opened
    page.close()
    assert trouble == []


def shown(page):
    return page.locator("#view > div > details > summary .ref").all_text_contents()


def test_the_keyboard_steps_through_every_version(ledger, open_report):
    story = tell_everything(ledger)
    page = open_report(story)

    page.locator("#slider").press("End")
    for step in reversed(list(story.replay())):
        assert shown(page) == refs(story.view(at=step.version))
        assert page.text_content("#sentence") == step.text
        page.keyboard.press("ArrowLeft")

    page.keyboard.press("Shift+ArrowRight")
    expect(page.locator("#sentence")).to_contain_text("Folded")
    assert all(page.get_attribute(f".mark.{mark}", "d") for mark in ("fold", "rewind", "sweep"))


def test_a_block_opens_to_its_originals_and_search_says_what_hides_a_hit(session, open_report):
    session.append(chat(5))
    session.fold("m1", "m3", "Three messages.")
    page = open_report(session)

    page.locator("#view summary").first.press("Enter")
    expect(page.locator("#view .content .ref")).to_have_text(["m00001", "m00002", "m00003"])

    page.keyboard.press("/")
    page.keyboard.type("MESSAGE 2")
    expect(page.locator("#hits .note")).to_have_text(["under b1"])


def test_conversation_text_is_never_markup(ledger, open_report):
    session = ledger.session(HOSTILE, title=HOSTILE)
    session.append([user(HOSTILE), {"role": HOSTILE, "content": "x"}])
    session.pin("m1", reason=HOSTILE)
    page = open_report(session)

    page.locator("#view summary").first.click()
    page.fill("#search", "<img")

    expect(page.locator("#view pre")).to_have_text(HOSTILE)
    assert (page.locator("img").count(), page.text_content("h1")) == (0, HOSTILE)


def test_a_view_of_10_000_messages_draws_only_its_ends(session, open_report):
    session.append(chat(10_000))
    page = open_report(session)

    assert (len(shown(page)), shown(page)[-1]) == (100, "m10000")
    page.click("#view .more")
    assert page.locator("#view details").count() == 500


def test_it_follows_the_colour_scheme(session, open_report):
    page, colours = open_report(session), set()

    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))

    assert len(colours) == 2
