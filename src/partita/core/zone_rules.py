"""Which time zone rules Python reads. DuckDB brings its own, and the two must cut days alike."""

import os
import zoneinfo
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path


def prefer_newer_rules() -> None:
    """Python takes the system's rules however old they are, and the tzdata package's only if it finds none.

    This holds for the whole process, because pandas looks zones up by name too.
    """
    if "PYTHONTZPATH" not in os.environ and "" < _system_version() < _packaged_version():
        zoneinfo.reset_tzpath([])


def rules_version() -> str:
    return _system_version() or _packaged_version()


def _system_version() -> str:
    return _version(map(Path, zoneinfo.TZPATH))


def _packaged_version() -> str:
    package = find_spec("tzdata")
    return _version(Path(each, "zoneinfo") for each in (package and package.submodule_search_locations) or ())


def _version(folders: Iterable[Path]) -> str:
    """Such as 2025b. macOS has it in a file of its own."""
    for folder in folders:
        for name in "tzdata.zi", "+VERSION":
            with suppress(OSError), (folder / name).open(errors="replace") as file:
                return file.readline().removeprefix("# version").strip()
    return ""
