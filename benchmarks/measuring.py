"""Runs whole commands, and refuses a time whose result is wrong."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import psutil

PROJECTS = Path(__file__).parent / "projects"
Seconds = dict[str, float]
"""By scenario."""

_QUIET = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}


@dataclass
class Project:
    """One tool's project."""

    folder: Path
    environment: dict[str, str]
    python: Path = Path(sys.executable)
    output: str = ""
    """Of the command that was timed last."""

    @classmethod
    def copy(cls, name: str, parent: Path, variables: Mapping[str, object]) -> "Project":
        shutil.rmtree(parent / name, ignore_errors=True)
        shutil.copytree(PROJECTS / name, parent / name)
        return cls.at(parent / name, variables)

    @classmethod
    def at(cls, folder: Path, variables: Mapping[str, object]) -> "Project":
        # Every tool gets to cache its bytecode, as it would for a user.
        foreign = ("PARTITA_", "PREFECT_", "PYTHONDONTWRITEBYTECODE")
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(foreign)}
        return cls(folder, inherited | _QUIET | {key: str(value) for key, value in variables.items()})

    def command(self, program: str, *arguments: object) -> list[str]:
        return [str(self.python.with_name(program)), *map(str, arguments)]

    def time(self, program: str, *arguments: object) -> float:
        os.sync()
        started = time.perf_counter()
        self.output = self.run(program, *arguments)
        return time.perf_counter() - started

    def run(self, program: str, *arguments: object) -> str:
        command = self.command(program, *arguments)
        done = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        return done.stdout

    def edit(self, name: str, old: str, new: str) -> None:
        text = (self.folder / name).read_text()
        if old not in text:
            raise SystemExit(f"{name} does not hold {old!r}")
        (self.folder / name).write_text(text.replace(old, new))

    def fix_refunds(self) -> None:
        self.edit("models/order_lines.sql", "where true", "where orders.status <> 'refunded'")

    def require_revenue(self, expected: Decimal, relation: str = "daily_sales", file: str = "warehouse.duckdb") -> None:
        self.require_sum(f"sum(revenue) from {relation}", expected, file)

    def require_sum(self, select: str, expected: Decimal | int, file: str = "warehouse.duckdb") -> None:
        """Read by the tool's own DuckDB, which wrote the file."""
        code = "import duckdb, sys; print(duckdb.connect(sys.argv[1]).sql(sys.argv[2]).fetchall()[0][0])"
        found = Decimal(self.run("python", "-c", code, file, f"select {select}"))
        if found != expected:
            raise SystemExit(f"{self.folder.name}: {select} is {found}, and should be {expected}")


def peer_python(parent: Path, name: str, *requirements: str) -> Path:
    """An environment of the peer's own, made once."""
    python = parent / f"environment-{name}" / "bin" / "python"
    if not (installed := python.parents[1] / "installed").exists():
        uv = Path(sys.executable).with_name("uv")
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, python.parents[1]], check=True)
        install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *requirements]
        subprocess.run(install, check=True)
        installed.touch()
    return python


@contextmanager
def peak_memory() -> Iterator[list[int]]:
    """The list holds the most bytes resident in any one process that this one has started, sampled each 50 ms."""
    peak, stop = [0], threading.Event()

    def sample() -> None:
        while not stop.wait(0.05):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    peak[0] = max(peak[0], process.memory_info().rss)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peak
    finally:
        stop.set()
        sampler.join()
