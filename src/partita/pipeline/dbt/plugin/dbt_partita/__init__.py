"""Runs inside the user's dbt, which imports every module named dbt_* as a plugin. It cannot import partita.

It takes the place of `dbt compile`, which would compile all models against one empty database and stop at the first
error. Every undocumented call into dbt is in this package.
"""

import gc
import json
from pathlib import Path
from typing import Any

from dbt.adapters.factory import get_adapter
from dbt.config.runtime import RuntimeConfig
from dbt.flags import get_flags
from dbt.task.compile import CompileTask
from dbt_common.context import get_invocation_context

from .export import Exporter

_FOLDER = Path(get_flags().PROFILES_DIR)
_REQUEST = json.loads((_FOLDER / "request.json").read_text(encoding="utf-8"))
_variables_read: set[object] = set()
_from_parts = RuntimeConfig.from_parts


class _Environment(dict[str, str]):
    def __contains__(self, name: object) -> bool:
        """`env_var()` asks this first."""
        _variables_read.add(name)
        return super().__contains__(name)


def _with_packages(project: Any, profile: Any, args: Any) -> Any:
    project.packages_install_path = _REQUEST["packages"]
    return _from_parts(project, profile, args)


def _run(task: Any) -> None:
    adapter = get_adapter(task.config)
    with adapter.connection_named("partita"):
        answer = Exporter(task.config, task.manifest, adapter, _REQUEST).export()
    answer["variables"] = sorted(map(str, {*_variables_read, *task.config.project_env_vars, *task.manifest.env_vars}))
    (_FOLDER / "answer.json").write_text(json.dumps(answer, default=str), encoding="utf-8")


# With dbt loaded, Python's default spends much of a compile looking for garbage.
gc.freeze()
gc.set_threshold(100_000)
# Macros often skip their queries, and give an empty list, unless the command builds.
for _name in ("WHICH", "which"):
    object.__setattr__(get_flags(), _name, "build")
get_invocation_context()._env = _Environment(get_invocation_context().env)
RuntimeConfig.from_parts = staticmethod(_with_packages)
CompileTask.run = _run
CompileTask.interpret_results = lambda task, results: True
