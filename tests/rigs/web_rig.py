"""`dsh web` in a process of its own, and Chromium pages that fail their test if the console shows an error."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from dsh.testing.fixtures import require

#: What the browser itself logs while a server is down, and of a header that plain HTTP cannot carry.
_EXPECTED = re.compile(r"WebSocket connection to .* failed|The Cross-Origin-Opener-Policy header has been ignored")
#: Lets a test drop the page's connection.
_TRACK_SOCKETS = "WebSocket = class extends WebSocket { constructor(url) { super(url); globalThis.socket = this } }"


class Served:
    def __init__(self, cli):
        self.cli, self.process, self.may_warn_of = cli, None, "nothing at all"

    def start(self, *arguments, command="web", port=0, opens=False, **options):
        arguments += () if opens else ("--no-open",)
        self.process = self.cli.start(command, "--port", str(port), *arguments, **options)
        assert "ready" in self.process.stdout.readline(), self.process.stderr.read()
        self.link = self.process.stdout.readline().strip()
        self.port, self.token = urlsplit(self.link).port, self.link.partition("#token=")[2]
        return self

    def stop(self):
        if process := self.process:
            self.process = None
            process.terminate()
            errors = [line for line in process.communicate(timeout=15)[1].splitlines() if self.may_warn_of not in line]
            assert (process.returncode, errors) == (143, []), errors

    def url(self, path):
        return self.link.replace("/#", f"{path}#")


class Page:
    """A Playwright page, and what a person does on it."""

    def __init__(self, page, cli):
        self._page, self._cli = page, cli
        self.box, self.feed = page.locator("#prompt"), page.locator(".feed")

    def __getattr__(self, name):
        return getattr(self._page, name)

    def press(self, name, within=None):
        (within or self._page).get_by_role("button", name=name, exact=True).click()

    def send(self, text, key="Enter"):
        self.box.fill(text)
        self.box.press(key)
        expect(self.box).to_have_value("")

    def play(self, *steps, prompt=""):
        self.send(f"{prompt} {self._cli.script(*steps)}".strip())

    def shows(self, text, where=".feed"):
        expect(self._page.locator(where)).to_contain_text(text)

    def is_titled(self, pattern):
        expect(self._page).to_have_title(re.compile(pattern))

    def idle(self):
        expect(self._page.locator("#stop, .session .running")).to_have_count(0)

    def drop_socket(self):
        """Returns once the next one has been answered."""
        self._page.evaluate("globalThis.dropped = socket; socket.close()")
        self._page.wait_for_function("() => socket !== dropped && document.body.dataset.state === ''")

    def tab_to(self, name, key="Tab"):
        """By keyboard alone."""
        wanted = self._page.get_by_role("button", name=name, exact=True).last
        for _ in range(40):
            if wanted.evaluate("button => button === document.activeElement"):
                return self._page.keyboard.press("Enter")
            self._page.keyboard.press(key)
        pytest.fail(f"{key} does not reach {name}")

    @property
    def session(self):
        return urlsplit(self._page.url).path.removeprefix("/s/")


@pytest.fixture
def served(cli):
    server = Served(cli)
    yield server
    server.stop()


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright's loop runs, no async test can."""
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--host-resolver-rules=MAP dsh.test 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=require("chromium"), args=flags)


@pytest.fixture
def visit(browser, served, cli):
    """Opens a page. The server is started unless the test has done that."""
    contexts, errors = {}, []

    def open_page(path="/", *, url=None, **options):
        if not served.process:
            served.start()
        if (key := repr(options)) not in contexts:
            contexts[key] = browser.new_context(**{"viewport": {"width": 1360, "height": 860}, **options})
            contexts[key].set_default_timeout(20_000)
            contexts[key].add_init_script(_TRACK_SOCKETS)
        page = contexts[key].new_page()
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.goto(url or served.url(path))
        page.wait_for_selector("#panel-sessions nav, #locked:not([hidden])", state="attached")
        return Page(page, cli)

    yield open_page
    for context in contexts.values():
        context.close()
    assert [error for error in errors if not _EXPECTED.match(error)] == []
