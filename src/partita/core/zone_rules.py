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
    if "PYTHONTZPATH" in os.environ or not (package := find_spec("tzdata")):
        return
    packaged = _version(Path(each, "zoneinfo") for each in package.submodule_search_locations or ())
    if "" < _version(map(Path, zoneinfo.TZPATH)) < packaged:
        zoneinfo.reset_tzpath([])


def _version(folders: Iterable[Path]) -> str:
    """Such as 2025b. macOS has it in a file of its own."""
    for folder in folders:
        for name in "tzdata.zi", "+VERSION":
            with suppress(OSError), (folder / name).open(errors="replace") as file:
                return file.readline().removeprefix("# version").strip()
    return ""
