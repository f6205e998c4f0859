"""Expected failures. The CLI prints these without a traceback; anything else is a bug."""

import difflib
import errno
import os
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from partita.core.redaction import redact

_FAILURES_SHOWN = 5


class PartitaError(Exception):
    """Data or a run failed."""

    exit_status = 1
    result: Any = None
    """What `--json` would print, if the work ran to its end and part of it failed."""

    def __init__(self, cause: str, remedy: str = "", where: str = "") -> None:
        # Passing every argument up lets the error be unpickled in another process.
        super().__init__(cause, remedy, where)
        self.cause, self.remedy, self.where = cause, remedy, where

    def __str__(self) -> str:
        headline = f"{self.where}: {self.cause}" if self.where else self.cause
        return redact(f"{headline}\n  {self.remedy}" if self.remedy else headline)


class UsageError(PartitaError):
    """The command or the pipeline's definition is wrong."""

    exit_status = 2


class TransientError(PartitaError):
    """A fault that another try may not meet, such as a dropped connection."""


_TRANSIENT_ERRNOS = frozenset({errno.EIO, errno.EAGAIN, errno.EBUSY, errno.ESTALE, errno.EMFILE, errno.ENFILE})


def is_transient(error: BaseException) -> bool:
    if isinstance(error, TransientError | ConnectionError | TimeoutError):
        return True
    return isinstance(error, OSError) and error.errno in _TRANSIENT_ERRNOS


def explain_disk_fault(error: OSError, where: str = "") -> PartitaError:
    remedy = "Check that the disk has space and that the folder is writable, then run the command again."
    return PartitaError(os.strerror(error.errno) if error.errno else str(error), remedy, str(error.filename or where))


def explain_bug(error: Exception) -> PartitaError:
    place = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"unexpected {type(error).__name__}: {error} ({os.path.basename(place.filename)}:{place.lineno})"
    return PartitaError(cause, "This is a fault in partita. Please report it, with the input.")


@contextmanager
def bugs_redacted() -> Iterator[None]:
    """An exception's own words may hold a secret, and Prefect would keep them in the state of the run."""
    try:
        yield
    except PartitaError:
        raise
    except Exception:
        trace = traceback.format_exc()
        if (redacted := redact(trace)) == trace:
            raise
        raise RuntimeError(redacted) from None


def first_failures(failures: Sequence[str]) -> str:
    rest = len(failures) - _FAILURES_SHOWN
    return redact("\n".join([*failures[:_FAILURES_SHOWN], *([f"and {rest:,} more"] if rest > 0 else [])]))


def nearest(name: str, valid: Iterable[str]) -> str | None:
    """The valid name that was probably meant."""
    return next(iter(difflib.get_close_matches(name, sorted(valid), n=1, cutoff=0.5)), None)


def suggest(name: str, valid: Iterable[str]) -> str:
    """A remedy that offers the nearest valid name."""
    names = sorted(valid)
    if meant := nearest(name, names):
        return f"Did you mean {meant}?"
    return f"Valid names: {', '.join(names[:30])}." if names else "There are none to choose from."
