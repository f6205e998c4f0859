"""What git says of the pipeline's folder."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from partita.pipeline.config import FILE, read_configuration
from partita.pipeline.dbt.project import Checkout, find_project
from partita.pipeline.loader import load_pipeline
from partita.pipeline.spec import PipelineSpec

_DEFINITION_FILES = (
    *(f":(icase)*.{suffix}" for suffix in ("sql", "py", "yaml", "yml", "md")),
    "expectations",
    "macros",
)


def describe_commit(folder: Path) -> str | None:
    """With `-dirty` added if tracked files have been edited since."""
    return _git(folder, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*").decode().strip() or None


def is_tracked(folder: Path, files: Sequence[str]) -> bool:
    return bool(files and _git(folder, "--literal-pathspecs", "ls-files", "--", *files))


def tracks_any(folder: Path, pattern: str) -> bool:
    """Here `*` also matches a slash."""
    return bool(_git(folder, "ls-files", "--", pattern))


def has_had_table(folder: Path, name: str) -> bool | None:
    """Whether a commit up to HEAD has a file or a YAML key of this name. None if there is no whole history to ask."""
    if _git(folder, "rev-parse", "--is-shallow-repository").strip() != b"false" or _git(folder, "check-ignore", "."):
        return None
    log = ("log", "-1", "--format=%H", "--no-renames")
    # A dbt project may lie outside the folder.
    files = [f":(top,glob,icase)**/{name}.{suffix}" for suffix in ("sql", "py", "csv")]
    key = f"-G(^|[ {{,])['\"]?{name}['\"]?:"
    return bool(_git(folder, *log, "--", *files) or _git(folder, *log, key, "--", FILE))


def committed_pipeline(folder: Path) -> PipelineSpec | None:
    """The pipeline as git's HEAD has it, or None outside a repository. Raises `UsageError` if it cannot be read."""
    with _committed_copy(folder, _DEFINITION_FILES) as copy:
        if copy is None:
            return None
        if not (dbt := read_configuration(copy)[0].dbt):
            return load_pipeline(copy)
        project = find_project(folder.resolve(), dbt, FILE)
        with _committed_copy(project.root, project.entries) as code:
            return load_pipeline(copy, checkout=Checkout(folder.resolve(), code))


@contextmanager
def _committed_copy(folder: Path, patterns: Sequence[str]) -> Iterator[Path | None]:
    """A folder with these files as git's HEAD has it, or None outside a repository.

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
        files = _git(folder, "ls-files", "-z", "--", *patterns, variables=index)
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
