"""The window's process. See `app.Window` for what it reads and writes."""

import json
import os
import sys
import threading
from typing import Any, TextIO


def main(storage: str) -> None:
    # Toolkits print, and must not do so among the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    requests = os.fdopen(os.dup(sys.stdin.fileno()), encoding="utf-8")
    import webview

    if not (line := requests.readline()):
        return
    webview.settings["ALLOW_DOWNLOADS"] = True
    window = webview.create_window(
        "dsh", json.loads(line), width=1280, height=840, min_size=(390, 480), text_select=True
    )
    picker = threading.Thread(target=_serve, args=[window, webview.FileDialog.FOLDER, requests, answers], daemon=True)
    titles = threading.Thread(target=_follow_title, args=[window], daemon=True)
    titles.start()
    # With PySide, pywebview fails on any request for a permission. The page does without both of these.
    window.events.loaded += lambda: window.run_js("delete window.Notification; delete Navigator.prototype.clipboard")
    webview.start(picker.start, gui="qt" if sys.platform == "linux" else None, private_mode=False, storage_path=storage)


def _follow_title(window: Any) -> None:
    """The page's title says when a decision waits, and the window shows no notifications."""
    while not window.events.closed.wait(1):
        if window.events.loaded.is_set() and (title := window.run_js("document.title")) and title != window.title:
            window.set_title(title)


def _serve(window: Any, dialog: int, requests: TextIO, answers: TextIO) -> None:
    for line in requests:
        chosen = window.create_file_dialog(dialog, directory=json.loads(line))
        print(json.dumps(chosen[0] if chosen else ""), file=answers, flush=True)
    window.destroy()


if __name__ == "__main__":
    main(sys.argv[1])
