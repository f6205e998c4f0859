"""`pipeline.yaml`, read and checked as far as that is possible without the models' code."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from partita.core.errors import UsageError, suggest
from partita.core.redaction import VARIABLE, remember
from partita.pipeline.files import NULL_WORDS, Bare, Document, Place, read_yaml
from partita.pipeline.setting_types import Refusal
from partita.pipeline.settings import PipelineSettings
from partita.pipeline.validation import check_settings

FILE = "pipeline.yaml"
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
    if not os.path.exists(folder / FILE):
        remedy = "Name the pipeline's folder with --pipeline DIR, or start one with `partita init DIR`."
        if os.path.exists(folder / "pipeline.yml"):
            remedy = f"Rename pipeline.yml to {FILE}."
        raise UsageError(f"there is no {FILE} in {folder}", remedy)
    document = read_yaml(folder, FILE)
    if not isinstance(document.content, dict):
        raise document.error((), "holds no settings", "It needs at least the keys name, start and sources.")
    try:
        settings = PipelineSettings.model_validate(_typed(document, document.content, ()))
    except ValidationError as error:
        raise _explain(document, error.errors()[0]) from None
    for location in (*settings.sources.values(), *settings.targets):
        remember(location.model_dump(exclude={"columns"}))
    return check_settings(settings, document), document


def environment_variables(settings: PipelineSettings) -> tuple[str, ...]:
    locations = settings.model_dump(include={"sources", "targets"})
    return tuple(sorted({name for text in _texts(locations) for name in VARIABLE.findall(text)}))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _texts(entry)


def _typed(document: Document, value: Any, place: Place) -> Any:
    """Scalars stay text, for each setting to read as its own type. Only a var has no type to go by."""
    if isinstance(value, dict):
        return {key: _typed(document, entry, (*place, key)) for key, entry in value.items()}
    if isinstance(value, list):
        return [_typed(document, entry, (*place, position)) for position, entry in enumerate(value)]
    if place[0] == "vars" and len(place) > 1:
        return _var(document, value, place)
    is_marker = isinstance(place[-1], int) or (place[-1] == "nulls" and value)
    return None if isinstance(value, Bare) and value in NULL_WORDS and not is_marker else str(value)


def _var(document: Document, value: str, place: Place) -> object:
    if VARIABLE.search(value):
        cause = f"vars.{place[1]} reads the environment, which only locations and headers may"
        raise document.error(place, cause, "Write the value itself: a var is part of a model's version.")
    if isinstance(value, Bare) and value.lower() in ("yes", "no", "on", "off"):
        cause = f"vars.{place[1]}: {value} could be text or a truth value"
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
