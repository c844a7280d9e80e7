"""How frames reach the terminal: whole, and without leaving pieces of themselves in the scrollback."""

from contextlib import suppress

from prompt_toolkit import Application
from prompt_toolkit.output.vt100 import Vt100_Output


class FrameOutput(Vt100_Output):
    """Sends a frame in one write, so that it does not flicker, and keeps pastes bracketed all through it."""

    in_frame = False

    def flush(self) -> None:
        if not self.in_frame:
            with suppress(OSError):  # The terminal has hung up, and a signal is about to say so.
                super().flush()

    def erase_down(self) -> None:
        # From the top left corner, tmux and others would first copy the screen into the scrollback.
        self.write_raw("\x1b[K\x1b[C\x1b[J\x1b[D")

    def disable_bracketed_paste(self) -> None:
        if not self.in_frame:
            super().disable_bracketed_paste()


class Footprint:
    """The last frame, down to the cursor. A terminal that is made narrower folds its lines, so that it has more."""

    def __init__(self) -> None:
        self._columns = 0
        self._widths: list[int] = []

    def note(self, app: Application[None]) -> None:
        if not (screen := app.renderer.last_rendered_screen):
            return
        cursor = screen.get_cursor_position(app.layout.current_window)
        rows = (screen.data_buffer[row].items() for row in range(cursor.y))
        self._columns = app.output.get_size().columns
        self._widths = [*(max((x for x, cell in row if cell.char != " "), default=0) for row in rows), cursor.x]

    def erase_if_folded(self, app: Application[None]) -> None:
        if 0 < (columns := app.output.get_size().columns) < self._columns:
            app.renderer.erase()
            app.output.cursor_up(sum(width // columns for width in self._widths))
            app.output.erase_down()
