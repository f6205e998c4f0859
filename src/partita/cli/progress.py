"""Shows how work is going, on standard error."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

from partita.api import Pipeline
from partita.cli.output import complain, stdout_reserved
from partita.core.observer import Observer
from partita.reports.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE_SECONDS = 2


@contextmanager
def watching(folder: Path, as_json: bool, branch: str | None = None) -> Iterator[Pipeline]:
    """Around any work that may take long, wait for the lock or run a user's code."""
    display = _Display(_make_bar() if sys.stderr.isatty() else None)
    with stdout_reserved(as_json):
        try:
            display.show("starting", 0, None)
            yield Pipeline(folder, branch=branch, observer=display)
        finally:
            display.hide()


@contextmanager
def second_interrupt_kills() -> Iterator[None]:
    """Tasks on threads cannot be interrupted, and may be long. Killing a run is always safe."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    advice = "Waiting for the running tasks. Ctrl-C again stops them at once, and loses nothing published."
    reminder = threading.Timer(_PATIENCE_SECONDS, print, [advice], {"file": sys.stderr})

    def interrupt(number: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        reminder.start()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        reminder.cancel()
        signal.signal(signal.SIGINT, signal.default_int_handler)


class _Display(Observer):
    def __init__(self, bar: "Progress | None") -> None:
        self._bar = bar

    def waiting(self, holder: str) -> None:
        self.hide()
        complain([f"Another writer has the pipeline: waiting for {holder}."])
        self.show("waiting", 0, None)

    def progress(self, step: str, done: int, total: int) -> None:
        self.show(step, done, total)

    def show(self, step: str, done: int, total: int | None) -> None:
        if (bar := self._bar) is None:
            return
        if not bar.tasks or bar.tasks[0].description != printable(step) or bar.tasks[0].total != total:
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(printable(step), total=total, count="")
        bar.update(bar.task_ids[0], completed=done, count=f"{done:,}/{total:,}" if total else "")
        bar.start()

    def hide(self) -> None:
        if self._bar is not None and self._bar.live.is_started:
            self._bar.stop()


def _make_bar() -> "Progress | None":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[count]}")
    bar = Progress(*columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=sys.stdout.isatty())
    return bar if console.is_interactive else None
