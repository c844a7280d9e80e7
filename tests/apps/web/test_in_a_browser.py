"""The app as people use it: the real command, Chromium, and a scripted model."""

import asyncio
import io
import json
import os
import re
import socket
import threading
from pathlib import Path

import msgspec
import pytest
from aiohttp import web
from mcp_rig import Remote, declare
from PIL import Image
from playwright.sync_api import expect

from dsh.core.data import encode
from dsh.core.llm import HUMAN, AssistantMessage, Text, UserMessage
from dsh.core.session import events as log
from dsh.core.session.journal import write_log
from dsh.testing import Raw, Step

EXAMPLES = Path(__file__).parents[3] / "examples"
DONE = Step(text="All done.")


def bash(command, **more):
    return Step(calls=[("bash", {"command": command, **more})])


def write(path, content):
    return Step(calls=[("write", {"file_path": path, "content": content})])


@pytest.fixture
def hold():
    yield (event := threading.Event())
    event.set()


def test_from_the_first_run_to_a_fixed_bug(served, visit, dsh_env, user_home, model, tmp_path):
    key = dsh_env.pop("DEEPSEEK_API_KEY")
    (project := user_home / "sums").mkdir()
    (project / "add.py").write_text("def add(a, b):\n    return a - b\n")
    os.mkfifo(opened := tmp_path / "opened")
    dsh_env["BROWSER"] = f"""sh -c 'echo "$0" > {opened}' %s"""
    served.start(cwd=user_home, opens=True)
    link = opened.read_text().strip()
    assert served.token not in link
    page = visit(url=link)
    page.shows("Connect a model", ".welcome")
    expect(visit(url=link, locale="en-GB").locator("#locked")).to_be_visible()  # Another browser, too late.
    page.reload()
    expect(page.get_by_label("API key").first).to_be_focused()
    expect(page.box).to_be_hidden()
    model.summaries.append(Step(raw=Raw(status=401, body={"error": {"message": "invalid key"}})))
    page.get_by_label("API key").first.fill("sk-wrong-0123456789")
    page.press("Connect")
    page.shows("invalid key", ".setup")
    page.get_by_label("API key").first.fill(key)
    page.press("Connect")
    page.press("Choose a folder", page.locator(".welcome"))
    page.press("sums")
    expect(page.get_by_label("Folder", exact=True)).to_have_value(str(project))
    page.press("Use this folder")
    page.shows("What shall we work on?", ".welcome")
    expect(page.box).to_be_focused()

    fix = ("edit", {"file_path": "add.py", "old_string": "a - b", "new_string": "a + b"})
    report = "Fixed.\n\n```python\nreturn a + b\n```\n\n| a | b |\n|---|---|\n| 1 | 2 |\n"
    read = Step(reasoning="The sign, perhaps.", calls=[("read", {"file_path": "add.py"})])
    page.play(read, Step(calls=[fix]), bash("grep return add.py"), Step(text=report), prompt="Fix add")
    expect(page.locator(".complete table")).to_be_visible()
    assert "a + b" in (project / "add.py").read_text()
    expect(page.locator(".prose .k")).to_have_text("return")
    expect(page.locator(".reasoning .body")).to_be_hidden()
    page.locator(".call summary", has_text="edit").click()
    expect(page.locator(".call .added")).to_contain_text("return a + b")
    page.shows(re.compile(r"Context.*Cache.*\$", re.DOTALL), "#status")
    page.shows("Fix add", ".session")
    assert "token" not in page.url
    assert key not in page.content()
    assert page.context.cookies() == []

    page.idle()
    page.press("Show the side panel")
    page.press("Revert add.py")
    page.shows("No changes", "#side")
    assert "a - b" in (project / "add.py").read_text()


def test_a_command_that_fails_or_times_out_is_marked(visit):
    page = visit()
    page.play(bash("true"), bash("exit 3"), bash("sleep 60", timeoutMs=50), DONE)
    page.shows("All done.")
    expect(page.locator(".call .badge.error")).to_have_text(["exit 3", "Failed"])


def test_each_answer_to_an_approval(visit, workspace, model):
    for name in "abcd":
        (workspace / name).mkdir()
        (workspace / name / "work.txt").write_text("mine")
    page = visit()
    page.play(*(bash(f"rm -rf {name}") for name in "abcdbc"), DONE)
    page.shows("rm -rf a", ".decision .command")
    page.is_titled(r"^\(1\) Waiting for you")
    expect(page.locator(".session .waiting")).to_be_visible()
    page.press("Allow once")
    for name, answer in (("b", "For this session"), ("c", "Always in this project")):
        page.shows(f"bash(rm -rf {name})", "#remembered")
        page.press(answer)
    page.shows("rm -rf d", ".decision .command")
    page.get_by_label("Reason for refusing").fill("I need that one")
    page.press("Refuse")
    page.shows("All done.")
    assert [path.name for path in workspace.iterdir()] == ["d"]
    assert "I need that one" in model.exchanges[-1].results[3]
    page.is_titled("^(?!.*Waiting)")

    page.locator(".call summary", has_text="Refused").click()
    page.get_by_role("link", name="Who decided").click()
    page.shows("web-waiting", ".detail")
    page.locator(".timeline a").last.click()
    page.shows(re.compile("What the model saw.*I need that one", re.DOTALL), ".detail")
    page.get_by_label("Back to the events").click()
    page.get_by_label("Search events").fill("approval/decided rejected")
    expect(page.locator(".events tbody tr")).to_have_count(1)
    page.press("Settings")
    page.press("Permissions")
    page.shows(re.compile(r"bash\(rm -rf b\)\s*This session"), "#rules")
    page.shows(re.compile(r"bash\(rm -rf c\)\s*This project"), "#rules")


def test_a_task_by_keyboard_alone_with_a_notification(visit, cli, workspace):
    (workspace / "old").mkdir()
    (workspace / "old/work.txt").write_text("mine")
    page = visit(permissions=["notifications", "clipboard-read", "clipboard-write"])
    keys, focused = page.keyboard, page.locator(":focus")
    # A browser without a window shows none, and always has the focus.
    page.evaluate("""() => {
        document.hasFocus = () => false;
        Notification = class { static permission = "granted";
            constructor(title, {body}) { globalThis.notified = Object.assign(this, {title, body}) }
            close() { this.closed = true } };
    }""")
    expect(page.box).to_be_focused()
    keys.insert_text(cli.script(bash("rm -rf old"), Step(text="Gone:\n\n```sh\nls old\n```")))
    keys.press("Enter")
    page.shows("This deletes old.", "#announcer")
    assert page.evaluate("[notified.title, notified.body]") == ["dsh: Waiting for you", "This deletes old."]
    expect(page.locator(".decision")).to_be_visible()
    keys.press("Alt+a")
    page.tab_to("Allow once")
    page.shows("Gone:", "#announcer")
    page.idle()
    expect(page.box).to_be_focused()
    assert page.evaluate("notified.closed")
    page.tab_to("Copy the code", "Shift+Tab")
    assert page.evaluate("navigator.clipboard.readText()") == "ls old"

    page.tab_to("Show the side panel", "Shift+Tab")
    expect(focused).to_have_text("Changes")
    page.tab_to("Revert old/work.txt")
    page.shows("No changes", "#side .panel:focus")
    assert (workspace / "old/work.txt").exists()
    page.tab_to("Close the side panel", "Shift+Tab")
    expect(page.box).to_be_focused()
    page.tab_to("Session actions", "Shift+Tab")
    expect(focused).to_have_text("Rename")
    keys.press("Enter")
    expect(focused).to_have_accessible_name("Title")
    keys.press("Escape")
    expect(focused).to_have_accessible_name("Session actions")


def test_signing_in_to_an_mcp_server_after_giving_up_once(visit, home):
    remote, done = Remote(), threading.Event()
    remote.token = "nobody has it"
    listener = socket.create_server(("127.0.0.1", 0))
    declare(home / "mcp.json", r={"type": "http", "url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"})

    async def serve(until):
        await (runner := web.ServerRunner(web.Server(remote.handle), shutdown_timeout=0.1)).setup()
        await web.SockSite(runner, listener).start()
        await asyncio.to_thread(until.wait)
        await runner.cleanup()

    (server := threading.Thread(target=lambda: asyncio.run(serve(done)))).start()
    try:
        page = visit("/?settings=mcp")
        page.press("Sign in")
        page.press("Cancel")
        page.press("Sign in")
        page.get_by_role("link", name="Open the page").click()
        page.shows("Connected", "#server-r")
        expect(page.locator("dialog")).to_be_hidden()
    finally:
        done.set()
        server.join()


def test_a_question_a_plan_and_trust(visit, workspace, model):
    (workspace / ".env").write_text("GREETING=trusted-hello\n")
    page = visit()
    page.press("Plan")
    expect(page.get_by_role("button", name="Plan", exact=True)).to_have_attribute("aria-pressed", "true")
    options = [{"label": "Red"}, {"label": "Green"}, {"label": "Blue"}]
    question = {"questions": [{"question": "Which colours?", "options": options, "multi_select": True}]}
    plan = Step(calls=[("exit_plan_mode", {"plan": "## Steps\n\n1. Paint"})])
    page.play(Step(calls=[("ask_user_question", question)]), plan, plan, bash("echo $GREETING > out"), DONE)
    page.get_by_label("Red", exact=True).check()
    page.get_by_label("Blue").check()
    page.press("Answer")
    expect(page.locator(".decision .prose h2")).to_have_text("Steps")
    page.get_by_label("Your own answer").fill("Sand first")
    page.keyboard.press("Enter")  # Words alone approve nothing.
    page.shows("Sand first")
    page.press("Approve")
    page.shows("GREETING", ".decision")
    page.press("Trust")
    page.shows("All done.")
    asked, revised, approved, _ = model.exchanges[-1].results
    assert ("Red; Blue" in asked, "did not approve" in revised, "approved" in approved) == (True, True, True)
    assert (workspace / "out").read_text() == "trusted-hello\n"


def test_queue_steer_and_stop(visit, model, hold, workspace, cli):
    page = visit()
    first = Step(text="Looking at it now, in some detail.", calls=[("glob", {"pattern": "*"})], hold=hold, piece=4)
    page.play(first, bash("echo started; sleep 60"))
    page.shows("Looking")
    page.send("mind the tests", "Control+Enter")
    page.send("a typo")
    page.send("never mind")
    page.press("Remove", page.locator(".queue li", has_text="never mind"))
    expect(page.locator(".queue li")).to_have_count(2)
    page.press("Edit", page.locator(".queue li", has_text="a typo"))
    page.locator("dialog textarea").fill(f"next {cli.script(DONE)}")
    page.press("Save")
    page.shows("next [[", ".queue")
    hold.set()
    page.locator(".call summary", has_text="sleep 60").click()
    page.shows("started", "[id^=output-]")
    assert "mind the tests" in model.exchanges[1].history[-1].text
    page.box.press("Escape")
    page.shows("Stopped")
    page.shows("Not sent yet", ".queue")
    page.press("Send now")
    page.shows("All done.")
    assert not any(b"never mind" in each.raw or b"a typo" in each.raw for each in model.exchanges)


def test_fork_edit_retry_and_rewind(visit, workspace):
    page = visit()
    page.play(write("one.txt", "1"), Step(text="Wrote one."), prompt="First")
    page.shows("Wrote one.")
    page.idle()
    page.play(write("two.txt", "2"), Step(text="Wrote two."), prompt="Second")
    page.shows("Wrote two.")
    page.idle()
    original = page.url

    def from_message(text, action):
        page.goto(original)
        page.press(action, page.locator("article", has_text=text))

    from_message("Wrote one.", "Fork from here")
    page.shows("(fork)", "h1")
    page.shows("Wrote one.")
    expect(page.feed).not_to_contain_text("Second")

    from_message("Second", "Fork from here")
    page.shows("This copy was made in the middle of the turn.")

    from_message("Second", "Edit and resend")
    expect(page.box).to_have_value(re.compile("^Second"))
    expect(page.feed).not_to_contain_text("Second")

    from_message("Wrote two.", "Retry")
    page.wait_for_url(lambda url: url != original)
    page.shows("Wrote two.")
    expect(page.locator(".prompt")).to_have_count(2)
    page.idle()

    from_message("Second", "Rewind to before this turn")
    page.shows("two.txt", ".ran")
    assert (workspace / "two.txt").exists()
    page.press("Go ahead")
    expect(page.box).to_have_value(re.compile("^Second"))
    assert [path.name for path in workspace.iterdir()] == ["one.txt"]


def test_search_and_the_life_of_a_session(served, visit, home, cli):
    served.may_warn_of = "broken.jsonl"
    cli("headless", cli.script(Step(text="The 数据库 lives in the cellar.")))
    (home / "sessions/broken.jsonl").write_text("not a header\n")
    page = visit()
    page.play(DONE, prompt="Other work")
    page.shows("All done.")
    expect(page.get_by_role("img", name="Damaged")).to_be_visible()
    page.keyboard.press("Control+k")
    page.keyboard.insert_text("数据库")
    page.locator(".hit", has_text="cellar").click()
    page.shows("cellar", ".found")
    page.locator("#search").fill("")
    session = page.session

    def choose(action):
        page.press("Session actions")
        page.get_by_role("menuitem", name=action, exact=True).click()

    choose("Rename")
    page.get_by_label("Title", exact=True).fill("Cellar <b>notes")
    page.press("Save")
    page.shows("Cellar <b>notes", "h1")
    choose("Pin")
    page.shows(re.compile(r"Pinned\s+Cellar"), ".sessions")
    with page.expect_download() as download:
        choose("Export as Markdown")
    assert "cellar" in download.value.path().read_text()
    choose("Archive")
    expect(page.locator(".sessions")).not_to_contain_text("Cellar")
    page.press("Archived")
    page.shows("Cellar", ".sessions")
    choose("Delete")
    page.press("Delete")
    page.shows("Nothing is archived.", ".sessions")
    assert not list(home.glob(f"sessions/**/{session}.jsonl"))


def test_nothing_is_lost_to_a_reload_or_a_dropped_socket(visit, workspace, hold):
    (workspace / "mine").mkdir()
    (workspace / "mine/work.txt").write_text("mine")
    text = "".join(f"Paragraph {n}.\n\n" for n in range(40))
    page = visit()
    page.play(Step(text=text, calls=[("bash", {"command": "rm -rf mine"})], hold=hold, delay=0.01), DONE)
    page.shows("Paragraph 10.")
    page.box.fill("half a thought")
    page.reload()
    page.shows("Paragraph 10.")
    hold.set()
    page.drop_socket()
    page.shows("rm -rf mine", ".decision")
    expect(page.locator(".prose p")).to_have_text([f"Paragraph {n}." for n in range(40)])
    page.get_by_label("Reason for refusing").fill("not yet sent")
    page.drop_socket()
    expect(page.get_by_label("Reason for refusing")).to_have_value("not yet sent")
    page.reload()
    page.press("Allow once")
    page.shows("All done.")
    expect(page.box).to_have_value("half a thought")
    assert not (workspace / "mine").exists()


def test_a_connection_that_goes_silent_is_replaced(visit, workspace):
    (workspace / "mine.txt").write_text("mine")
    page = visit()
    page.clock.install()
    page.play(bash("rm -rf mine.txt"), DONE)
    page.shows("rm -rf mine.txt", ".decision")
    page.evaluate("globalThis.silent = socket; socket.onmessage = socket.onclose = null")
    page.clock.run_for(26_000)
    page.wait_for_function("() => socket !== silent && document.body.dataset.state === ''")
    page.press("Allow once")
    page.shows("All done.")


def test_it_works_over_plain_http_under_another_name(served, visit):
    served.start("--allow-host", "dsh.test")
    page = visit(url=served.link.replace("127.0.0.1", "dsh.test"))
    assert not page.evaluate("isSecureContext")
    page.play(DONE)
    page.shows("All done.")


def test_two_tabs_and_a_restart(served, visit, workspace, home, cli):
    (workspace / "mine").mkdir()
    (workspace / "mine/work.txt").write_text("mine")
    page, other = visit(), visit()
    page.play(bash("rm -rf mine"), DONE, prompt="Tidy")
    other.shows("Tidy", ".sessions")
    expect(other.locator(".welcome")).to_be_visible()
    other.play(Step(text="Meanwhile, here."))
    other.shows("Meanwhile, here.")
    other.is_titled(r"^\(1\)")
    other.locator(".session a", has_text="Tidy").click()
    other.press("Allow once")
    page.shows("All done.")
    expect(page.locator(".decision")).to_have_count(0)

    other.get_by_role("link", name="New session", exact=True).click()
    expect(other.locator("#composer")).to_have_attribute("data-draft", "new")
    other.get_by_label("Permission").select_option("read-only")
    other.box.fill("/he")
    other.shows("/help", "#suggestions")
    served.stop()
    assert len(list(home.glob("sessions/**/*.jsonl"))) == 2  # The unused one has left nothing.
    expect(page.locator("#offline")).to_be_visible()
    page.box.fill(prompt := cli.script(Step(text="Back again.")))
    page.box.press("Enter")
    page.shows("no connection", "#toasts")
    served.start(port=served.port)
    expect(page.locator("#offline")).to_be_hidden()
    expect(page.box).to_have_value(prompt)
    page.box.press("Enter")
    page.shows(re.compile("All done.*Back again", re.DOTALL))


def test_a_session_that_another_process_holds_is_read_until_that_ends(visit, cli, hold):
    with cli.start("headless", "--json", cli.script(Step(text="All done.", hold=hold))) as holder:
        page = visit(f"/s/{json.loads(holder.stdout.readline())['sessionId']}")
        page.shows("Fork", ".read-only")
        hold.set()
        holder.communicate()
    page.get_by_role("link", name="Try again").click()
    page.play(Step(text="Mine now."))
    page.shows(re.compile("All done.*Mine now", re.DOTALL))


def test_a_prompt_outlasts_a_failure_just_after_it_is_sent(served, visit, tmp_path):
    (tmp_path / "broken.py").write_text(
        "from dsh.core.prompt import PROMPT\ninject = [PROMPT]\n"
        "def apply(ctx):\n    ctx[PROMPT].fact(ctx, 'broken', lambda step: 1 / 0)\n"
    )
    (patch := tmp_path / "patch.yml").write_text("- insert: [{id: broken, name: ./broken.py}]")
    served.start("--patch", patch)
    page = visit()
    page.send("my long prompt")
    page.shows("division by zero", ".note.error")
    page.reload()
    page.shows("my long prompt", ".queue")


def test_the_composer(visit, workspace, model, cli):
    (workspace / "notes.md").write_text("the canary sings")
    page = visit()
    page.box.focus()
    ime = page.context.new_cdp_session(page.box.page)
    ime.send("Input.imeSetComposition", {"text": "nihao", "selectionStart": 5, "selectionEnd": 5})
    page.box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    page.drop_socket()  # Everything is drawn again, in the middle of the composition.
    expect(page.locator("#offline")).to_be_hidden()
    ime.send("Input.insertText", {"text": "你好"})
    page.box.dispatch_event("keydown", {"key": "Enter", "isComposing": False, "keyCode": 229})
    page.keyboard.type(" @no")
    page.shows("notes.md", "#suggestions")
    page.keyboard.press("Tab")
    expect(page.box).to_have_value("你好 @notes.md ")

    Image.new("RGB", (40, 30), "red").save(picture := io.BytesIO(), "PNG")
    paste = """(box, bytes) => {
        const clipboardData = new DataTransfer();
        clipboardData.items.add(new File([new Uint8Array(bytes)], "a.png", {type: "image/png"}));
        box.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
    }"""
    page.box.evaluate(paste, list(picture.getvalue()))
    expect(page.locator("#attached img")).to_have_js_property("naturalWidth", 40)
    page.get_by_label("Model").select_option("deepseek-official/deepseek-flash")
    page.get_by_label("Effort").select_option("high")
    expect(page.locator("option[value=high]")).to_have_attribute("selected", "")
    page.keyboard.press("Escape")
    page.send(prompt := f"你好 @notes.md {cli.script(Step(text='All done.', faults=['429']))}")
    page.shows("Trying again in")
    page.shows("All done.")
    expect(page.locator(".prompt img")).to_have_js_property("naturalWidth", 40)
    expect(page.locator(".prompt")).to_have_count(1)
    assert b"the canary sings" in model.exchanges[0].raw
    assert b'"high"' in model.exchanges[0].raw
    assert any(message.images for message in model.exchanges[0].history)
    page.box.press("ArrowUp")
    expect(page.box).to_have_value(prompt)
    page.box.fill("/nonsense now")
    page.box.press("Enter")
    page.shows("no command /nonsense", "#toasts")
    expect(page.box).to_have_value("/nonsense now")


def test_text_stays_text(visit, workspace, served, model):
    hostile = f"<img src={model.url}/a onerror=alert(1)><script>alert(1)</script>"
    (workspace / "<img src=x>.txt").write_text(f"{hostile} sk-scripted-0123456789")
    page = visit()
    reply = f"{hostile}\n\n![x]({model.url}/b) [y](javascript:alert(1)) All done."
    page.play(bash("cat *.txt # \u202e"), Step(text=reply, reasoning=hostile), prompt=hostile)
    page.shows("All done.")
    page.shows("\\u202e", ".call summary")
    page.press("Show the side panel")
    page.press("Files")
    page.press("<img src=x>.txt")
    page.shows(f"{hostile} [masked secret", "#side")
    assert page.locator("#app :is(img, script, [onerror], [href^=javascript])").count() == 0

    stranger = visit(url=f"http://127.0.0.1:{served.port}/s/{page.session}", locale="en-GB")
    expect(stranger.locator("#locked")).to_be_visible()
    stranger.goto(f"http://127.0.0.1:{served.port}/#token=wrong")
    expect(stranger.locator("#locked")).to_be_visible()
    assert "All done" not in stranger.content()


def test_a_long_session_opens_as_a_window_and_pages_back(visit, cli, home):
    steps = [Step(text=f"Step {n}.", calls=[("glob", {"pattern": f"*.{n}"})]) for n in range(100)]
    ran = cli("headless", "--json", cli.script(*steps, DONE))
    page = visit(f"/s/{json.loads(ran.stdout.splitlines()[0])['sessionId']}")
    expect(page.get_by_text("All done.")).to_be_in_viewport()
    assert page.locator(".call").count() < 40
    for count in (59, 89, 100):
        page.locator("#view").evaluate("view => view.scrollTo(0, 0)")
        expect(page.locator(".call")).to_have_count(count)
    page.drop_socket()
    page.send(cli.script(Step(text="And more.")))
    page.shows("And more.")
    expect(page.locator(".prose")).to_have_text([*(f"Step {n}." for n in range(100)), "All done.", "And more."])
    page.locator("#search").fill('"Step 17."')
    page.locator(".hit").click()
    expect(page.get_by_text("Step 17.", exact=True).last).to_be_in_viewport()
    page.press("Go to the latest messages")
    expect(page.locator(".prose", has_text="And more.")).to_be_in_viewport()


def test_a_session_of_many_chunks_among_many_others_is_sent_in_part(served, visit, home, workspace):
    def store(session_id, steps):
        events = [
            (log.TURN_START, log.TurnStart(1)),
            (log.USER_MESSAGE, log.UserSaid(UserMessage([Text("Go")], HUMAN))),
        ]
        for step in range(1, steps + 1):
            words = [f"w{step}x{n} " for n in range(60)]
            reply = AssistantMessage([Text("".join(words))], "deepseek-official", "deepseek-flash")
            events += [(log.STEP_START, log.StepMark(1, step))]
            events += [(log.ASSISTANT_CHUNK, log.Chunk("text", word)) for word in words]
            events += [(log.ASSISTANT_MESSAGE, log.AssistantSaid(reply)), (log.STEP_END, log.StepMark(1, step))]
        events += [(log.TURN_END, log.TurnEnd(1, log.EndReason("completed")))]
        lines = [log.Event(seq, 1, kind.name, msgspec.Raw(encode(data))) for seq, (kind, data) in enumerate(events)]
        header = log.SessionHeader(log.FORMAT_VERSION, session_id, 1, str(workspace))
        write_log(home / f"sessions/{session_id}.jsonl", header, lines)

    (home / "sessions").mkdir()
    for number in range(50):
        store(f"other{number}", 1)
    store("long", 600)
    page = visit("/s/long")
    page.shows("w600x59")
    expect(page.locator(".session").first).to_be_visible()
    assert len(page.content()) < 300_000
    page.play(Step(text="And on it goes.", piece=2))
    page.shows("And on it goes.")


def test_work_is_marked_and_a_long_reply_is_not_restyled_as_it_grows(visit, browser, hold, workspace):
    (workspace / "mine").mkdir()
    (workspace / "mine/work").write_text("precious")
    page = visit()
    page.play(bash("rm -rf mine"), Step("".join(f"```\nline {n}\n```\n\n" for n in range(150)), hold=hold, piece=999))
    expect(page.locator(".decision")).to_be_visible()
    expect(page.locator("#working")).to_be_hidden()
    page.locator("[data-do$=allow]").first.click()
    expect(page.locator("#working")).to_be_visible()
    hold.set()
    page.shows("line 149")
    expect(page.locator("#working")).to_be_hidden()

    browser.start_tracing(categories=["devtools.timeline"])
    page.locator(".prose").evaluate("e => { e.insertAdjacentHTML('beforeend', e.querySelector('.snippet').outerHTML) }")
    page.evaluate("document.body.offsetHeight")
    passes = [each for each in json.loads(browser.stop_tracing())["traceEvents"] if each["name"] == "UpdateLayoutTree"]
    assert 0 < max(each["args"].get("elementCount", 0) for each in passes) < 100


def test_subagents_jobs_and_the_terminal(visit, cli, workspace):
    page = visit()
    task = {"description": "Survey the code", "prompt": cli.script(Step(text="Nothing amiss."))}
    todos = {"todos": [{"content": "Serve it", "status": "in_progress"}]}
    start = bash("echo listening; sleep 60", run_in_background=True)
    page.play(Step(calls=[("subagent", task), ("todo_write", todos)]), start, DONE, Step(text="Noted."))
    page.shows("All done.")
    page.shows("Serve it", ".todos")
    page.get_by_role("link", name="Open session").click()
    page.shows("takes its tasks from its parent", ".read-only")
    page.shows("Nothing amiss.")
    page.get_by_label("Back to the parent session").click()
    page.press("Show the side panel")
    page.press("Jobs")
    page.shows("listening", "#side pre")
    page.press("Stop this job")
    expect(page.locator("#side .killed")).to_be_visible()
    page.press("Terminal")
    page.press("New terminal")
    expect(page.locator(".terminal textarea")).to_be_focused()
    page.keyboard.type("touch typed; printf '\\e[31mr%sd\\e[0m' e\n")
    page.shows("red", ".terminal .fg-red")
    assert (workspace / "typed").exists()
    page.reload()
    page.shows("red", ".terminal .fg-red")


def test_plugins_are_added_configured_and_disabled_without_a_restart(visit, home):
    page, settings = visit(), visit("/?settings=plugins")
    page.play(bash("true"), DONE)
    page.shows("All done.")
    page.press("Show the side panel")
    settings.get_by_label("Add a file").fill(str(EXAMPLES / "call_counts_panel.py"))
    settings.press("Add")
    page.press("Calls")
    page.shows(re.compile(r"bash\s*1"), "#side")
    page.play(bash("false"), DONE)
    page.shows(re.compile(r"bash\s*2"), "#side")

    settings.get_by_role("switch", name="jobs", exact=True).click()
    settings.shows("waiting for the service", "#row-panel-jobs")
    expect(page.get_by_role("button", name="Jobs")).to_have_count(0)
    settings.press("llm-retry")
    settings.get_by_label("attempts").fill("-1")
    settings.press("Apply")
    settings.shows(">= 0", "#config output")
    settings.get_by_label("attempts").fill("0")
    settings.press("Apply")
    settings.shows("in effect", "#config output")
    page.play(Step(faults=["500"]))
    page.shows("scripted error 500", ".note.error")


def test_settings(visit, home, model, workspace):
    (skill := workspace / ".agents/skills/tidy").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Sort the imports.\n---\nSort them.")
    page = visit("/?settings=models")
    form = page.locator("form[data-do=add]")
    for label, value in {"Name": "mine", "Address": model.url, "Model": "m1", "API key": "sk-mine-0123456789"}.items():
        form.get_by_label(label, exact=True).fill(value)
    page.press("Add")
    page.locator("#provider-mine summary").click()
    page.press("Save and test")
    page.shows("mine/m1 answered", "#provider-mine output")
    assert model.exchanges[-1].headers["authorization"] == "Bearer sk-mine-0123456789"
    assert "sk-mine" not in page.content() + (home / "settings.yml").read_text()

    page.press("MCP servers")
    page.shows("No servers yet", "#servers")
    page.get_by_label("Name").fill("absent")
    page.get_by_label("Command or URL").fill("no-such-program --serve")
    page.press("Add")
    page.shows(re.compile("no-such-program.*Failed", re.DOTALL), "#server-absent")
    page.press("Remove")
    page.shows("No servers yet", "#servers")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        page.get_by_label("Name").fill("quoted")
        page.get_by_label("Command or URL").fill(f"http://127.0.0.1:{closed.getsockname()[1]}/it's")
        page.press("Add")
        page.shows("Failed", "#server-quoted")
    page.press("Skills")
    page.shows("Sort the imports.", ".page")
    page.press("Permissions")
    page.get_by_label("Rule", exact=True).fill("bsah(ls *)")
    page.press("Add")
    page.shows("bash", ".page output")
    page.press("Usage")
    page.shows("Nothing used yet", ".page")

    page.press("General")
    page.get_by_label("Theme").select_option("dark")
    page.get_by_label("Language").select_option("zh")
    page.shows("设置", "h1")
    page.reload()
    page.shows("设置", "h1")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_the_demo_on_a_phone_in_chinese(served, visit, dsh_env):
    del dsh_env["DEEPSEEK_API_KEY"]
    served.start("--web", command="demo")
    page = visit(viewport={"width": 390, "height": 780}, is_mobile=True, has_touch=True, locale="zh-CN")
    page.send("Hello", "Control+Enter")
    page.shows("know one task")
    page.press("修复失败的测试")
    page.get_by_label("You decide").check()
    page.press("回答")
    page.shows("average the two middle values", ".decision")
    page.get_by_label("自行输入回答").fill("Again")
    page.keyboard.press("Enter")
    page.shows("Again")
    page.press("批准")
    page.press("允许一次")
    page.shows(re.compile("Find the callers.*it now averages the two", re.DOTALL))
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    expect(page.locator("#left")).to_be_hidden()
    page.press("会话")
    page.press("设置")
    page.press("用量")
    page.shows("demo/scripted", ".page")
