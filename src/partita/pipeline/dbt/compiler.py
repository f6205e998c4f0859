"""A dbt project's manifest: from the cache, unless something that dbt would see has changed."""

import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from partita.core.errors import UsageError, explain_disk_fault
from partita.core.location import Location
from partita.core.redaction import MASK, redact
from partita.pipeline.dbt.nodes import BATCHES, Manifest
from partita.pipeline.dbt.process import PLUGIN, Dbt
from partita.pipeline.dbt.project import Checkout, Project, find_project, installed_in, read_mapping
from partita.pipeline.settings import PipelineSettings
from partita.pipeline.versions import digest

_KEPT = 20


class Compiler:
    def __init__(self, settings: PipelineSettings, checkout: Checkout, where: str) -> None:
        assert settings.dbt is not None
        self.project = find_project(checkout.home, settings.dbt, where)
        self._code = Project(checkout.code) if checkout.code else self.project
        self._dbt = Dbt(settings.dbt, settings.vars, checkout.home)
        self._cache = checkout.cache or Location(checkout.home).cache_folder / "dbt"
        self._terms = [settings.dbt.executable, settings.dbt.target, settings.vars]
        self._timezone = settings.timezone

    @cached_property
    def packages_folder(self) -> Path:
        """The project's own, if `dbt deps` has been run there."""
        own, packages = self.project.packages_folder, self.project.packages
        if not packages or installed_in(own):
            return own
        lock = read_mapping(self.project.root / "package-lock.yml")
        # A local package is a link, so another checkout needs its own.
        place = str(self.project.root) if "'local'" in str(packages) else ""
        folder = self._cache / f"packages-{digest([str(packages), str(lock), place])[:16]}"
        if not folder.is_dir():
            try:
                self._dbt.install_packages(self.project, folder)
            except OSError as error:
                raise UsageError(
                    explain_disk_fault(error).cause, "Run `dbt deps` in the project.", str(folder)
                ) from None
        return folder

    def compile(self, inputs: Mapping[str, Any], with_origins: bool = False) -> Manifest:
        """`inputs` is what the plugin must know of the pipeline's own tables and settings."""
        request = {**inputs, "timezone": self._timezone, "batches": BATCHES}
        key = self._key(request)
        path = self._cache / f"{key}.json"
        if not with_origins and (kept := _read(path)) and kept["environment"] == _environment(key, kept):
            return Manifest.read(kept)
        more = {"packages": str(self.packages_folder), "seeds": self._seeds(), "with_origins": with_origins}
        # It halves dbt's time, and holds absolute paths. dbt does not know every node whose settings a macro decides.
        macros = [each.macro_digests() for each in (self._code, *installed_in(self.packages_folder))]
        record = self._cache / f"{digest([str(self._code.root), more['packages'], macros])[:32]}.parsed"
        answer, parsed = self._dbt.compile(self._code, request | more, _bytes_of(record))
        answer["environment"] = _environment(key, answer)
        origins = [node.pop("origin", {}) for node in answer["nodes"]]
        secrets = {name: value for name in answer["variables"] if redact(value := os.environ.get(name, "")) != value}
        _remove(secrets, answer)
        # A file that was edited meanwhile may have been read before or after.
        if key == self._key(request):
            self._keep(path, json.dumps(answer).encode())
        if not secrets and self._code is self.project:
            self._keep(record, parsed)
        nodes = [{**node, "origin": origin} for node, origin in zip(answer["nodes"], origins, strict=True)]
        return Manifest.read({**answer, "nodes": nodes})

    def _key(self, request: Mapping[str, Any]) -> str:
        packages = {each.root.name: each.digests() for each in installed_in(self.packages_folder)}
        plugin = [path.read_text() for path in sorted(PLUGIN.rglob("*.py"))]
        return digest([self._code.digests(), packages, plugin, request, self._terms])[:32]

    def _newest_first(self, suffix: str) -> list[Path]:
        with suppress(OSError):
            return sorted(self._cache.glob(f"*{suffix}"), key=os.path.getmtime, reverse=True)
        return []

    def _seeds(self) -> dict[str, Any]:
        answers = filter(None, map(_read, self._newest_first(".json")[:1]))
        return {node["digest"]: node["columns"] for each in answers for node in each["nodes"] if node.get("digest")}

    def _keep(self, path: Path, content: bytes) -> None:
        """Where nothing can be written, each command compiles."""
        with suppress(OSError):
            self._cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._cache) as scratch:
                (written := Path(scratch, path.name)).write_bytes(content)
                written.replace(path)
            for old in self._newest_first(path.suffix)[_KEPT:]:
                old.unlink()


def _bytes_of(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes()
    return b""


def _read(path: Path) -> Any:
    with suppress(ValueError):
        return json.loads(_bytes_of(path))
    return None


def _environment(key: str, answer: Mapping[str, Any]) -> str:
    return digest([key, [os.environ.get(name) for name in answer["variables"]]])


def _remove(secrets: Mapping[str, str], answer: Mapping[str, Any]) -> None:
    """Compiled SQL is kept, here and in the registry, so none may hold the value of a secret variable."""
    for name, value in secrets.items():
        secret = json.dumps(value)[1:-1]
        for node in (*answer["nodes"], *answer["tests"], *answer["unit_tests"]):
            for key in node.keys() - {"id", "name", "file", "parents", "relation", "tested", "obstacles"}:
                if secret in (text := json.dumps(node[key])):
                    node[key] = json.loads(text.replace(secret, MASK))
                    node["obstacles"] = [["secret", name]]
