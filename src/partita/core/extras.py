"""Optional libraries, and the command that installs each."""

from collections.abc import Iterator
from contextlib import contextmanager

from partita.core.errors import UsageError


def missing_extra(extra: str, needed_by: str, where: str = "") -> UsageError:
    # partita is not on PyPI, so `pip install partita[...]` would find nothing, or a stranger's package.
    return UsageError(
        f"{needed_by} needs the `{extra}` extra, which is not installed",
        f"In partita's checkout, run: pip install --constraint constraints.txt '.[{extra}]'",
        where,
    )


@contextmanager
def requiring_extra(extra: str, needed_by: str) -> Iterator[None]:
    """For a block that imports an extra's libraries."""
    try:
        yield
    except ImportError as error:
        raise missing_extra(extra, needed_by) from error
