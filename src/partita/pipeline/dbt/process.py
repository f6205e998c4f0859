"""Starts the user's dbt, with a profile of partita's own and with nothing written into the project."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from partita.core.errors import UsageError
from partita.pipeline.dbt.project import PACKAGE_FILES, PROJECT_FILE, Project
from partita.pipeline.environment import expand
from partita.pipeline.settings import DbtSettings

PLUGIN = Path(__file__).parent / "plugin"
_INSTALL = (
    "Install it in an environment of its own, as with `uv tool install 'dbt-core<1.12' --with dbt-duckdb`, "
    "and put it on PATH or name it as dbt.executable."
)
# They would send something out, or change what is compiled. The project's own DBT_ variables must get through.
_FLAG = re.compile(
    r"DBT_(ENGINE_.*|RECORDER_.*|UPLOAD_TO_.*|DEFER.*|(ARTIFACT_)?STATE(_PATH)?|FAVOR_STATE.*|EMPTY|SAMPLE"
    r"|EVENT_TIME_(START|END)|WARN_ERROR.*|DEBUG|PARTIAL_PARSE.*)"
)
_QUIET = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DO_NOT_TRACK": "1"}
_TIMEOUT_SECONDS = 1800
_TIME = re.compile(r"^(\x1b\[0m)?\d\d:\d\d:\d\d  (Encountered an error:\n)?", re.MULTILINE)


class Dbt:
    def __init__(self, settings: DbtSettings, variables: Mapping[str, Any], home: Path) -> None:
        self._settings = settings
        self._variables = variables
        self._home = home

    def compile(self, project: Project, request: Mapping[str, Any], parsed: bytes) -> tuple[Any, bytes]:
        """The plugin's answer, and dbt's record of what it has parsed. `parsed` is an earlier call's, or empty."""
        with tempfile.TemporaryDirectory(prefix="partita-") as name:
            scratch = Path(name)
            (scratch / "request.json").write_text(json.dumps(request))
            record = scratch / "partial_parse.msgpack"
            if parsed:
                record.write_bytes(parsed)
            options = "--target-path", name, "--full-refresh", "--no-write-json"
            search_path = os.pathsep.join(filter(None, [str(PLUGIN), os.environ.get("PYTHONPATH")]))
            # With a fixed seed, a macro that goes through a set gives the same SQL each time.
            self._run(["compile", *options], project.root, scratch, {"PYTHONPATH": search_path, "PYTHONHASHSEED": "0"})
            if not (scratch / "answer.json").exists():
                cause = (
                    f"{self._settings.executable} did not load partita's plugin, which needs dbt Core and PYTHONPATH"
                )
                raise UsageError(cause, _INSTALL)
            return json.loads((scratch / "answer.json").read_text()), record.read_bytes() if record.exists() else b""

    def install_packages(self, project: Project, folder: Path) -> None:
        """`dbt deps` on a copy of the files that it reads, as it writes beside them."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as name:
            scratch = Path(name)
            copy = scratch / project.root.relative_to(project.root.anchor)
            copy.mkdir(parents=True)
            (copy / PROJECT_FILE).write_text("name: partita\nprofile: partita\n")
            for file in (file for file in (*PACKAGE_FILES, "package-lock.yml") if (project.root / file).exists()):
                shutil.copyfile(project.root / file, copy / file)
            for path in (str(each["local"]) for each in project.packages if isinstance(each, dict) and "local" in each):
                link = Path(os.path.normpath(copy / path))
                if link.is_relative_to(scratch) and not os.path.lexists(link):
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(project.root / path)
            self._run(["deps"], copy, scratch, {})
            installed = copy / "dbt_packages"
            for package in list(installed.iterdir()):
                if package.is_symlink():
                    target = package.resolve()
                    package.unlink()
                    package.symlink_to(target)
                else:
                    # Its remote's URL may hold a token.
                    shutil.rmtree(package / ".git", ignore_errors=True)
            try:
                installed.rename(folder)
            except OSError:
                if not folder.is_dir():  # Else another command was quicker.
                    raise

    def _run(self, arguments: list[str], project: Path, scratch: Path, variables: Mapping[str, str]) -> None:
        output = {"type": "duckdb", "path": ":memory:", "threads": 1, "disable_transactions": True}
        output["config_options"] = {"autoinstall_known_extensions": False}
        target = self._settings.target
        (scratch / "profiles.yml").write_text(json.dumps({"partita": {"target": target, "outputs": {target: output}}}))
        command = [self._executable(), *arguments, "--project-dir", str(project), "--vars", json.dumps(self._variables)]
        command += ["--profiles-dir", str(scratch), "--profile", "partita", "--target", target]
        command += ["--log-path", str(scratch / "logs"), "--log-level-file", "none", "--log-format", "text"]
        command += ["--quiet", "--no-print", "--no-use-colors", "--no-send-anonymous-usage-stats"]
        inherited = {name: value for name, value in os.environ.items() if not _FLAG.fullmatch(name)}
        try:
            done = subprocess.run(
                command,
                cwd=scratch,
                env={**inherited, **_QUIET, **variables},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_TIMEOUT_SECONDS,
            )
        except OSError as error:
            raise UsageError(f"{command[0]} cannot be started: {error.strerror}", _INSTALL) from None
        except subprocess.TimeoutExpired:
            raise UsageError(f"dbt {arguments[0]} took over {_TIMEOUT_SECONDS} seconds", "Run it yourself.") from None
        if done.returncode:
            raise _explain(arguments[0], done.stdout.decode(errors="replace"))

    def _executable(self) -> str:
        name = os.path.expanduser(expand(self._settings.executable))
        if not (found := shutil.which(os.path.abspath(self._home / name) if os.sep in name else name)):
            raise UsageError(f"dbt is needed to compile the project, and {name} was not found", _INSTALL)
        return os.path.abspath(found)


def _explain(command: str, output: str) -> UsageError:
    if "Could not find adapter type duckdb" in output:
        return UsageError("dbt lacks the adapter dbt-duckdb, with which partita compiles", _INSTALL)
    said = "".join(f"\n    {line}" for line in _TIME.sub("", output).strip().splitlines()[-40:] if line.strip())
    if "Traceback (most recent call last)" in output:
        return UsageError(f"dbt crashed, perhaps as partita does not know its version:{said}", _INSTALL)
    remedy = "Run `dbt deps` in the project." if command == "deps" else "Correct the dbt project."
    return UsageError(f"dbt {command} failed:{said}", remedy)
