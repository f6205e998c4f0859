"""Writes a new pipeline's files, and overwrites none."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from partita.core.errors import UsageError
from partita.pipeline.prefect_yaml import prefect_yaml

_GITIGNORE = ".partita/\n*.duckdb\n*.duckdb.wal\nreport.html\n__pycache__/\n.env\n"


def write_pipeline(folder: Path, texts: Mapping[str, str]) -> list[Path]:
    """`texts` is by path in the folder. Adds prefect.yaml, and a .gitignore unless there is one."""
    files = {folder / name: text for name, text in {**texts, "prefect.yaml": prefect_yaml(name_for(folder))}.items()}
    if not os.path.lexists(folder / ".gitignore"):
        files[folder / ".gitignore"] = _GITIGNORE
    refuse_existing(files)
    try:
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            with path.open("x", encoding="utf-8") as stream:
                stream.write(text)
    except OSError as error:
        cause = f"cannot write {error.filename or folder}: {error.strerror}"
        raise UsageError(cause, "Choose a folder that you can write to.") from None
    return list(files)


def refuse_existing(paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise UsageError(f"{path} exists already, so nothing was written", "Choose a new or empty folder.")


def name_for(folder: Path) -> str:
    return re.sub(r"\W+", "-", folder.resolve().name)[:60].strip("-") or "pipeline"


def yaml_text(text: str) -> str:
    """Quoted if need be. Some YAML readers would take a bare 2026, `no` or `null` for something other than text."""
    is_word = text.lower() in ("null", "true", "false", "yes", "no", "on", "off", "y", "n")
    is_plain = re.fullmatch(r"[^\W\d][\w-]*", text) and not is_word
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


def yaml_value(value: object) -> str:
    """On one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {yaml_value(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(yaml_value, value))}]"
    return yaml_text(value) if isinstance(value, str) else str(value).lower()
