"""What git says of the pipeline's folder."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

_DEFINITION_FILES = (":(icase)*.sql", ":(icase)*.py", ":(icase)*.yaml", ":(icase)*.yml", "expectations", "macros")


def describe_commit(folder: Path) -> str | None:
    """With `-dirty` added if tracked files have been edited since."""
    return _git(folder, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*").decode().strip() or None


@contextmanager
def committed_copy(folder: Path) -> Iterator[Path | None]:
    """A folder with the pipeline's definition as git's HEAD has it, or None outside a repository.

    If git cannot tell, the copy is empty, so nothing counts as committed.
    """
    folder = folder.resolve()
    if not any((each / ".git").exists() for each in (folder, *folder.parents)) or _git(folder, "check-ignore", "."):
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="partita-") as scratch:
        # An index of its own leaves the user's as it is.
        index = {"GIT_INDEX_FILE": f"{scratch}/index"}
        _git(folder, "read-tree", "HEAD", variables=index)
        files = _git(folder, "ls-files", "-z", "--", *_DEFINITION_FILES, variables=index)
        _git(folder, "checkout-index", "-z", "--stdin", f"--prefix={scratch}/tree/", stdin=files, variables=index)
        yield Path(scratch, "tree", os.fsdecode(_git(folder, "rev-parse", "--show-prefix")).rstrip("\n"))


def _git(folder: Path, *arguments: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None) -> bytes:
    """Its output, which is empty if it fails."""
    command, environment = ["git", "--no-optional-locks", *arguments], {**os.environ, **(variables or {})}
    try:
        done = subprocess.run(command, cwd=folder, input=stdin, env=environment, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return b""
    return b"" if done.returncode else done.stdout
