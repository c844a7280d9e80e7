"""`dsh` in a real terminal: a tmux server of the test's own."""

import shlex
import subprocess
import tempfile
import time
from contextlib import contextmanager

import pytest

from dsh.testing.fixtures import require

ARMED = "Enter confirms"


class Pane:
    def __init__(self, socket, argv, workspace, env):
        self._tmux = [require("tmux"), "-u", "-f", "/dev/null", "-S", socket]
        self._argv, self._workspace, self._env = argv, workspace, env

    def tmux(self, *arguments, **options):
        return subprocess.run(
            [*self._tmux, *arguments], env=self._env, capture_output=True, encoding="utf-8", check=True, **options
        ).stdout

    def start(self, *arguments, ready="context", **variables):
        """Afterwards, the pane says how dsh exited and whether the terminal's settings are as they were."""
        command = shlex.join(
            ["env", *(f"{name}={value}" for name, value in variables.items()), *self._argv, *arguments]
        )
        script = f"""trap : INT; a=$(stty -g); sh -c 'echo $$ > ../pid; exec "$@"' sh {command}
            s=$?; [ "$a" = "$(stty -g)" ] && echo "exit $s, restored"; exec cat"""
        self.tmux("new-session", "-d", "-x", "90", "-y", "30", "-c", str(self._workspace), "sh", "-c", script)
        self.see(ready)

    @property
    def pid(self):
        return int((self._workspace.parent / "pid").read_text())

    def text(self, *flags):
        return self.tmux("capture-pane", "-p", "-S", "-", *flags)

    def see(self, *texts, gone=None):
        deadline = time.monotonic() + 15
        while True:
            shown = self.text()
            if all(text in shown for text in texts) and not (gone and gone in shown):
                return shown  # Another look could fall between the clearing and the drawing of a frame.
            if time.monotonic() > deadline:
                pytest.fail(f"waited for {texts}, and for {gone!r} to go:\n{shown}")
            time.sleep(0.02)

    def idle(self, *texts):
        return self.see(*texts, "Ask anything")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", text)

    def say(self, text):
        self.type(f"{text}\r")

    def paste(self, text):
        self.tmux("load-buffer", "-", input=text)
        self.tmux("paste-buffer", "-p")


@contextmanager
def tmux_pane(cli, workspace, env):
    with tempfile.TemporaryDirectory() as folder:  # A socket's path has to be short.
        pane = Pane(f"{folder}/tmux", cli.argv, workspace, env)
        try:
            yield pane
        finally:
            pane.tmux("kill-server")
