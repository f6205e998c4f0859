"""`${NAME}` and Secret blocks in settings, read only at the moment of use so that no value holds a secret."""

import os
import re
from typing import Any
from urllib.parse import quote

from partita.core.errors import UsageError
from partita.core.redaction import BLOCK_PREFIX, MASK, redact
from partita.core.redaction import VARIABLE as VARIABLE
from partita.core.secret_blocks import blocks
from partita.pipeline.setting_types import Refusal

_IN_USERINFO = re.compile(r"://[^/?#@]*\0[^/?#]*@")
_IN_QUERY_VALUE = re.compile(r"\?(?:.*&)?[^&=]*=[^&]*\0")
_PREFECT_PLACEHOLDER = re.compile(r"\{\{\s*(prefect\.[^{}]*?)\s*\}\}")
_SECRET_BLOCK = re.compile(rf"({re.escape(BLOCK_PREFIX)}[a-z0-9-]+)(?:\.value)?")


def variable(name: str) -> str:
    if name.startswith(BLOCK_PREFIX):
        return blocks.value(name)
    if name not in os.environ:
        raise UsageError(f"the environment variable {name} is not set", f"Set it: export {name}=...", "pipeline.yaml")
    return os.environ[name]


def expand(template: str) -> str:
    return VARIABLE.sub(lambda match: variable(match[1]), template)


def secrets_in(template: str) -> dict[str, str]:
    """Each `${NAME}` that holds one, by its value."""
    values = {variable(match[1]): match[0] for match in VARIABLE.finditer(template)}
    return {value: reference for value, reference in values.items() if redact(value) == MASK}


def expand_url(template: str) -> str:
    """A value that stands for a password or a parameter is escaped, so that an `@`, `&` or `+` in it stays text."""

    def fill(match: re.Match[str]) -> str:
        marked = f"{template[: match.start()]}\0{template[match.end() :]}"
        value = variable(match[1])
        if _IN_USERINFO.search(marked):
            return quote(value, safe=":" if "://\0@" in marked else "")
        return quote(value, safe="") if _IN_QUERY_VALUE.search(marked) else value

    return VARIABLE.sub(fill, template)


def blocks_as_variables(value: Any, key: str = "") -> Any:
    """Settings with each `{{ prefect.blocks.secret.NAME }}` spelled as a `${...}`, so that both work alike."""

    def respell(match: re.Match[str]) -> str:
        if not (block := _SECRET_BLOCK.fullmatch(match[1])):
            remedy = "Write {{ prefect.blocks.secret.NAME }}, with a name of lower-case letters, digits and dashes."
            raise Refusal(f"{match[0]} names no Secret block", remedy, key)
        return f"${{{block[1]}}}"

    if isinstance(value, dict):
        return {name: blocks_as_variables(member, key or name) for name, member in value.items()}
    if isinstance(value, list):
        return [blocks_as_variables(member, key) for member in value]
    return _PREFECT_PLACEHOLDER.sub(respell, value) if isinstance(value, str) and "{{" in value else value
