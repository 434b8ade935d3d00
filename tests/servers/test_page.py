"""The audit page in a real browser, as a report and as it is served."""

import json
import re
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from foldbook.servers.browser import Server
from tests.support.programs import missing
from tests.support.story import tell_everything
from tests.support.talk import assistant, chat, m, refs, user
from tests.support.transcripts import claude, write

HOSTILE = "</script><!--<script><img src=x onerror=\"document.title='run'\"> $data ${script}"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501
SVG = "PHN2ZyB4bWxucz0iaHR0cDovL3d3dy53My5vcmcvMjAwMC9zdmciLz4="
VIEW = "#view > .row > summary .ref"

# In one call, since each from Python costs far more than a step does.
STEP_BACK_TO_THE_START = """async (rows) => {
  const shown = [];
  for (let left = slider.valueAsNumber; left > 0; left--) {
    while (document.body.ariaBusy === "true") await new Promise((go) => setTimeout(go));
    shown.unshift([sentence, ...document.querySelectorAll(rows)].map((node) => node.textContent));
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft", bubbles: true }));
  }
  return shown;
}"""
GO_TO = "(to) => new Promise((done) => { onhashchange = () => done(); location.hash = to })"

both_sources = pytest.mark.parametrize("source", ["report", "served"])


@pytest.fixture(scope="module")
def tab():
    path = shutil.which("chromium") or missing("Chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet).new_page()


@pytest.fixture
def source():
    return "report"


@pytest.fixture
def visit(tab, ledger, source, tmp_path):
    """Any error in the page fails the test, as does any request for another address."""
    file, trouble = tmp_path / "audit.html", []
    server = Server(ledger) if source == "served" else None
    home = server.url if server else file.as_uri()
    listeners = {
        "pageerror": lambda error: trouble.append(error),
        "console": lambda message: trouble.append(message.text),
        "request": lambda request: request.url.startswith(home) or trouble.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1280, "height": 800})

    def opened(session=None, **place):
        if not server:
            file.write_text(session.report(), encoding="utf-8")
        named = {"s": session.id} if server and session else {}
        tab.goto(f"{home}#{urlencode(named | place)}")
        return settled(tab)

    yield opened
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.goto("about:blank")
    if server:
        server.close()
    assert trouble == []


def settled(page):
    page.wait_for_function("() => document.body.ariaBusy === 'false'")
    return page


def call(call_id, tool, **arguments):
    return {"type": "tool_use", "id": call_id, "name": tool, "input": arguments}


def compacted(session):
    session.append([user("Never touch the schema."), assistant("Noted."), user("Fix the login.")])
    session.append([assistant("Looking."), *chat(20)])
    session.record_request(session.view(), usage={"input_tokens": 9000})
    session.fold("m1", "m4", "The user said: Fix the login.")
    for n in range(30):
        session.append([user(f"later {n}")])
    return session


@both_sources
def test_the_keyboard_steps_through_every_version(ledger, visit):
    story = tell_everything(ledger)
    page = visit(story)

    shown = page.evaluate(STEP_BACK_TO_THE_START, VIEW)

    assert shown == [[step.text, *refs(story.view(at=step.version))] for step in story.replay()]
    page.keyboard.press("Shift+ArrowRight")
    expect(page.locator("#sentence")).to_contain_text("Folded")
    expect(page.locator("#chart .mark")).to_have_count(4)  # an unsweep has its own


def test_the_address_keeps_the_moment_through_reload_and_back(session, visit):
    page = visit(compacted(session), v=3)

    page.keyboard.press("ArrowRight")
    page.reload()
    expect(page.locator("#sentence")).to_contain_text("Sent request 1")
    page.go_back()

    expect(page.locator("#version")).to_have_value("3")
    assert page.input_value("#slider") == "3"
    expect(page.locator("#events [aria-current] .number")).to_have_text("3")


@both_sources
def test_a_click_near_a_compaction_tells_what_it_forgot_and_then_what_filled_it(session, visit):
    page = visit(compacted(session))
    mark = page.locator(".mark.fold").bounding_box()

    page.mouse.move(mark["x"] - 5, mark["y"] + 60)
    expect(page.locator("#tooltip")).to_contain_text("Compaction b1")
    page.mouse.click(mark["x"] - 5, mark["y"] + 60)

    expect(page.locator(".prompt .prose")).to_have_text(
        ["Never touch the schema.", "Fix the login."]
    )
    expect(page.locator(".prompt .badge")).to_have_text(["not quoted", "quoted"])
    page.click("text=What filled the context just before?")
    expect(page.locator(".fills .total")).to_have_text("9,000 tokens")


@both_sources
def test_a_hit_opens_marked_and_in_sight_among_its_neighbours(session, visit):
    session.append([*chat(150), user("filler\n" * 300 + "the Needle\nis here"), *chat(150)])
    session.fold("m2", "m300", "Nearly all.")
    page = visit(session)
    page.set_viewport_size({"width": 375, "height": 700})

    page.keyboard.press("/")
    page.keyboard.type("needle is")
    expect(page.locator(".hit .speaker")).to_be_in_viewport()
    page.click(".hit")

    expect(page.locator(".target mark")).to_be_in_viewport()
    assert set(m(150, 151, 152)) <= set(page.locator(VIEW).all_text_contents())
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.click("text=hidden by b1 >> visible=true")
    expect(page.locator(".target")).to_contain_text("It stands for 299 entries")


def test_a_report_finds_what_the_command_line_finds(session, visit):
    arguments = {"command": 'echo "a b"\n\tls C:\\new', "note": json.dumps({"x": "café"})}
    said = [user("Straße  and\r\nΟΔΟΣ 🙂 (x+y)"), assistant([call("c1", "Bash", **arguments)])]
    session.append(said, system="Be brief, a b.")
    session.append([user([{"type": "tool_result", "tool_use_id": "c1", "content": "a\u00a0b"}])])
    session.fold("m1", "m3", "A summary of a b.", topic="roads")
    page = visit(session)

    for text in (
        *("STRASSE AND οδος", "🙂 (x+y)", 'echo "a b" ls', "a b", "CAFÉ", "c:\\new", "Bash({"),
        *("roads", "be brief", "no such words"),
    ):
        page.evaluate(GO_TO, urlencode({"q": text}))
        found = settled(page).locator(".hit .ref").all_text_contents()
        assert (text, found) == (text, [hit.ref for hit in session.search(text)])

    page.fill("#search", "M2")
    expect(page.locator(".hit .ref")).to_have_text(m(2))


def test_a_message_opens_to_its_parts_and_stays_open(session, visit):
    thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}
    edit = call("c1", "Edit", file_path="a.py", old_string="one\ntwo", new_string="one\n2")
    images = [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": SVG}},
        {"type": "image", "source": {"type": "url", "url": "picture.png"}},
    ]
    failure = {"type": "tool_result", "tool_use_id": "c1", "content": "No.", "is_error": True}
    reply = assistant([thinking, {"type": "text", "text": "Editing."}, edit])
    session.append([user(images), reply, user([failure])], system="Be brief.")
    session.append([assistant("Done.")])
    page = visit(session)

    for index in range(4):
        page.locator("#panel > div > .row > summary, #view > .row > summary").nth(index).click()
    page.keyboard.press("ArrowLeft")

    labels = ["System prompt", "Thinking", "Reply", "Call to Edit", "Call to Edit", "Failed: Edit"]
    expect(page.locator(".part h4")).to_have_text(labels)
    assert page.locator(".diff").first.text_content() == " one\n-two\n+2\n"
    assert page.eval_on_selector_all("img", "(all) => all.map((i) => i.naturalWidth)") == [1]
    assert page.input_value("#version") == str(session.version)
    page.click("#previous")
    expect(page.locator(VIEW)).to_have_count(3)
    expect(page.locator("#view .row[open]")).to_have_count(3)


@both_sources
def test_conversation_text_is_never_markup(ledger, visit):
    session = ledger.session(HOSTILE, title=HOSTILE)
    session.append([user(HOSTILE), {"role": HOSTILE, "content": "x"}])
    session.pin("m1", reason=HOSTILE)
    page = visit(session, q="<img")

    page.click(".hit")

    expect(page.locator("#view .prose")).to_have_text(HOSTILE)
    assert (page.locator("img").count(), page.text_content("#title")) == (0, HOSTILE)


@pytest.mark.parametrize("source", ["served"])
def test_long_lists_say_what_they_leave_out_and_open_on_request(session, visit):
    session.append(chat(1000))
    for n in range(60):
        session.append([user(f"later {n}")])
    page = visit(session)

    expect(page.locator("#view .gap span")).to_have_text("1,014 more entries")
    page.click("#view .gap button >> nth=0")
    expect(page.locator(VIEW)).to_have_count(146)
    expect(page.locator("#events .gap span")).to_have_text(f"{session.version - 41} earlier events")
    page.click("#events .gap button")
    expect(page.locator(".event")).to_have_count(session.version)


@pytest.mark.parametrize("source", ["served"])
def test_the_first_screen_is_one_click_from_each_question_and_follows_events(
    ledger, session, visit, tmp_path
):
    compacted(session)
    other = claude("u", None, "user", "Another login.", sessionId="other", cwd="/src/shop")
    ledger.import_paths(write(tmp_path / "other.jsonl", [other]))
    page = visit()

    page.fill("#search", "login")
    expect(page.locator(".hit")).to_have_count(3)
    page.keyboard.press("Escape")
    page.click("#projects >> text=shop")
    expect(page.locator(".session b")).to_have_text(["Another login."])
    page.go_back()
    page.click("text=1 compaction")
    expect(page.locator(".lost .prose")).to_have_text("Never touch the schema.")
    page.go_back()
    page.click(".fold + .size")
    expect(page.locator(".share").first).to_contain_text("not accounted for")

    page.click("#tabs >> text=Conversation")
    session.append([user("Just in.")])
    expect(page.locator("#sentence")).to_have_text(re.compile("Just in"), timeout=20_000)


def test_it_follows_the_colour_scheme(session, visit):
    page, colours = visit(session), set()

    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))

    assert len(colours) == 2


@both_sources
def test_an_undone_fold_and_a_cut_history_are_told(session, visit):
    history = chat(8)
    session.sync(history)
    session.sync(history[2:])
    session.fold("m3", "m4", "Summary.")
    session.undo()

    page = visit(session, tab="forgot")

    expect(page.locator("#panel .notice")).to_contain_text(["been undone", "cut 2 messages"])
    expect(page.locator("#tabs .badge")).to_have_count(0)


def test_control_characters_are_shown_and_hebrew_runs_from_the_right(ledger, visit):
    session = ledger.session("odd", title="a\x1b[31m \u202eevil")
    session.append([user("אל תמחק!"), user("ring\x07")])

    page = visit(session, open="m00001")

    expect(page.locator("#title")).to_have_text("a\\x1b[31m \\u202eevil")
    expect(page.locator("#view .preview").last).to_have_text("ring\\x07")
    expect(page.locator(".prose")).to_have_css("unicode-bidi", "plaintext")
