"""A dbt project's folder: which of its files dbt reads."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from partita.core.errors import UsageError
from partita.pipeline.files import files_under, read_text
from partita.pipeline.settings import DbtSettings

PROJECT_FILE = "dbt_project.yml"
PACKAGE_FILES = ("packages.yml", "dependencies.yml")
_ROOT_FILES = (PROJECT_FILE, *PACKAGE_FILES, "vars.yml", ".dbtignore")
_FOLDERS = {
    "model": "models",
    "seed": "seeds",
    "snapshot": "snapshots",
    "macro": "macros",
    "test": "tests",
    "analysis": "analyses",
    "function": "functions",
    "docs": "models",
}
_SUFFIXES = (".sql", ".py", ".yml", ".yaml", ".md", ".csv", ".jinja", ".jinja2", ".j2")


@dataclass(frozen=True)
class Checkout:
    """Where a pipeline finds its dbt project. A copy of the pipeline's folder is read with the original's."""

    home: Path
    """Where `project` and `executable` start."""
    code: Path | None = None
    """A copy of the dbt project, to compile in its place."""
    cache: Path | None = None


def read_mapping(path: Path) -> Mapping[str, Any]:
    """Empty if the file is absent. It is read as dbt reads it."""
    if not path.exists():
        return {}
    try:
        content = yaml.load(read_text(Path(), str(path)), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"is not valid YAML: {' '.join(str(error).split())}", "Correct it.", str(path)) from None
    return content if isinstance(content, dict) else {}


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._settings = read_mapping(root / PROJECT_FILE)

    @property
    def folders(self) -> list[str]:
        """Relative to the root."""
        return sorted({folder for kind in _FOLDERS for folder in self._folders_of(kind)})

    def _folders_of(self, kind: str) -> list[str]:
        paths = self._settings.get(f"{kind}-paths", [_FOLDERS[kind]])
        if not isinstance(paths, list) or "{{" in str(paths):
            remedy = "Write a list of plain names. partita must know them to notice an edit."
            raise UsageError(f"{kind}-paths cannot be read without dbt", remedy, str(self.root / PROJECT_FILE))
        return list(map(str, paths))

    @property
    def entries(self) -> list[str]:
        """The files and folders that dbt reads, apart from packages."""
        return [*_ROOT_FILES, *self.folders]

    @property
    def packages_folder(self) -> Path:
        """Where `dbt deps` installs them."""
        path = str(self._settings.get("packages-install-path") or "{{")
        return self.root / ("dbt_packages" if "{{" in path else path)

    @property
    def packages(self) -> list[Any]:
        return [each for file in PACKAGE_FILES for each in read_mapping(self.root / file).get("packages") or ()]

    def files(self) -> Iterator[str]:
        yield from (file for file in _ROOT_FILES if (self.root / file).is_file())
        yield from self._files_in(self.folders)

    def _files_in(self, folders: list[str]) -> Iterator[str]:
        for folder in folders:
            yield from files_under(self.root, os.path.relpath(self.root / folder, self.root), _SUFFIXES)

    def digests(self) -> dict[str, str]:
        """Of each file, by its path."""
        return {file: _sha256(self.root / file) for file in self.files()}

    def macro_digests(self) -> dict[str, str]:
        """Of the files that may define a macro, which a generic test is too."""
        folders = [*self._folders_of("macro"), *(f"{each}/generic" for each in self._folders_of("test"))]
        return {file: _sha256(self.root / file) for file in self._files_in(folders)}


def find_project(home: Path, settings: DbtSettings, where: str) -> Project:
    root = (home / os.path.expanduser(settings.project)).resolve()
    if not (root / PROJECT_FILE).is_file():
        raise UsageError(f"there is no {PROJECT_FILE} in {root}", "Name the dbt project's folder.", where)
    return Project(root)


def installed_in(folder: Path) -> list[Project]:
    return [Project(path.parent) for path in sorted(folder.glob(f"*/{PROJECT_FILE}"))]


def _sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"cannot be read: {error.strerror}", "Make it a readable file.", str(path)) from None
