"""`pipeline.yaml`, read and checked as far as that is possible without the models' code."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from partita.core.errors import UsageError, nearest, suggest
from partita.core.redaction import BLOCK_PREFIX, VARIABLE, remember
from partita.core.secret_blocks import blocks
from partita.pipeline.errors import Errors
from partita.pipeline.files import NULL_WORDS, Bare, Document, Place, read_yaml
from partita.pipeline.request_body import body_text
from partita.pipeline.setting_types import Refusal, UnknownKey
from partita.pipeline.settings import PipelineSettings
from partita.pipeline.validation import check_settings

FILE = "pipeline.yaml"
_SECTIONS = ("vars", "sources", "models", "targets")
_STAND_INS = {"name": "pipeline", "start": "2000-01-01"}
_EXPECTED = {
    "bool": "true or false",
    "dict": "a mapping of names",
    "float": "a number",
    "int": "a whole number",
    "model": "a mapping of keys",
    "string": "one piece of text",
    "tuple": "a list",
}


def read_configuration(folder: Path) -> tuple[PipelineSettings, Document]:
    require_file(folder)
    with Errors() as errors:
        return read_valid_part(folder, errors)


def require_file(folder: Path) -> None:
    if not os.path.exists(folder / FILE):
        remedy = "Name the pipeline's folder with --pipeline DIR, or start one with `partita init DIR`."
        if os.path.exists(folder / "pipeline.yml"):
            remedy = f"Rename pipeline.yml to {FILE}."
        raise UsageError(f"there is no {FILE} in {folder}", remedy)


def read_valid_part(folder: Path, errors: Errors) -> tuple[PipelineSettings, Document]:
    """The settings without the keys, sources, models and vars that have errors. `Document.invalid` names those."""
    blocks.start_anew(folder)
    document = Document(FILE, {}, invalid={()})
    with errors.caught():
        found = read_yaml(folder, FILE, errors)
        if not isinstance(found.content, dict):
            raise found.error((), "holds no settings", "It needs at least the keys name, start and sources.")
        document = found
    document.invalid = {_entry_of(place) for place in document.invalid}
    content = _typed(document, document.content, (), errors)
    try:
        settings = PipelineSettings.model_validate(content)
    except ValidationError as error:
        if document.is_valid():
            _collect(document, error.errors(), errors)
        settings = PipelineSettings.model_validate(_STAND_INS | _without_invalid(content, document))
    for location in (*settings.sources.values(), *settings.targets):
        remember(location.model_dump(exclude={"columns"}))
    return check_settings(settings, document, errors), document


def _entry_of(place: Place) -> Place:
    return place[:2] if place and place[0] in _SECTIONS else place[:1]


def _collect(document: Document, found: list[ErrorDetails], errors: Errors) -> None:
    unknown = {details["loc"]: details["input"] for details in found if isinstance(details["input"], UnknownKey)}
    meant = {(*place[:-1], nearest(str(place[-1]).lower(), key.known) or "") for place, key in unknown.items()}
    document.invalid |= {_entry_of(place) for place in (*meant, *(details["loc"] for details in found))}
    for details in found:
        if not (details["type"] == "missing" and details["loc"] in meant):
            errors.add(_explain(document, details))


def _without_invalid(content: dict[str, Any], document: Document) -> dict[str, Any]:
    valid = {key: value for key, value in content.items() if document.is_valid(key)}
    for key in (key for key in _SECTIONS if key in valid):
        if isinstance(entries := valid[key], dict):
            valid[key] = {name: entry for name, entry in entries.items() if document.is_valid(key, name)}
        elif isinstance(entries, list):
            # A stand-in keeps the other targets at their positions.
            valid[key] = [each if document.is_valid(key, at) else "duckdb" for at, each in enumerate(entries)]
    return valid


def environment_variables(settings: PipelineSettings) -> tuple[str, ...]:
    locations = settings.model_dump(include={"sources", "targets", "dbt"})
    return tuple(sorted({name for text in _texts(locations) for name in VARIABLE.findall(text)}))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _texts(entry)


def _typed(document: Document, value: Any, place: Place, errors: Errors) -> Any:
    """Scalars stay text, for each setting to read as its own type. Only a var has no type to go by."""
    if place[:1] == ("sources",) and place[2:] == ("body",):
        return body_text(value)
    if isinstance(value, dict):
        return {key: _typed(document, entry, (*place, key), errors) for key, entry in value.items()}
    if isinstance(value, list):
        return [_typed(document, entry, (*place, position), errors) for position, entry in enumerate(value)]
    if place[0] == "vars" and len(place) > 1:
        with errors.caught():
            return read_var(document, str(place[1]), value, place)
        document.invalid.add(_entry_of(place))
    is_marker = isinstance(place[-1], int) or (place[-1] == "nulls" and value)
    return None if isinstance(value, Bare) and value in NULL_WORDS and not is_marker else str(value)


def read_var(document: Document, name: str, value: Any, place: Place) -> object:
    if isinstance(value, dict):
        return {key: read_var(document, name, entry, (*place, key)) for key, entry in value.items()}
    if isinstance(value, list):
        return [read_var(document, name, entry, (*place, position)) for position, entry in enumerate(value)]
    if VARIABLE.search(value) or BLOCK_PREFIX in value:
        cause = f"vars.{name} reads the environment or a Secret block, which only locations and headers may"
        raise document.error(place, cause, "Write the value itself: a var is part of a model's version.")
    if isinstance(value, Bare) and value.lower() in ("yes", "no", "on", "off"):
        cause = f"vars.{name}: {value} could be text or a truth value"
        raise document.error(place, cause, f'Write true or false, or "{value}" in quotes.')
    typed = value.typed() if isinstance(value, Bare) else value
    return _WrittenFloat(value) if isinstance(typed, float) else typed


class _WrittenFloat(float):
    """Goes into SQL as it was written. Python would drop digits, and make a DOUBLE of 0.00001 by printing 1e-05."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return str(self._text)


def _explain(document: Document, details: ErrorDetails) -> UsageError:
    place, kind, given = details["loc"], details["type"], details["input"]
    key = ".".join(map(str, place))
    context = details.get("ctx", {})
    if isinstance(given, UnknownKey):
        cause = f"{'.'.join(map(str, place[:-1]))}: unknown key {place[-1]}".removeprefix(": ")
        return document.error(place, cause, suggest(str(place[-1]).lower(), given.known))
    if isinstance(refusal := context.get("error"), Refusal):
        cause = f"{key}: {refusal.cause}" if key else refusal.cause
        return document.error((*place, refusal.key), cause, refusal.remedy)
    if kind == "missing":
        return document.error(place, f"{key} is missing", f"Add the key {place[-1]}.")
    if kind == "literal_error":
        choices = str(context["expected"]).split("'")[1::2]
        return document.error(place, f"{key} cannot be {given!r}", suggest(str(given), choices))
    # The value is not repeated, as a misplaced one may hold a password.
    if expected := _EXPECTED.get(kind.partition("_")[0]):
        braces = kind == "string_type" and isinstance(given, dict)
        return document.error(place, f"{key} must be {expected}", "Put quotes around it." if braces else "")
    return document.error(place, key + details["msg"].replace("Input should", " must", 1))
