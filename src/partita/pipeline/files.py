"""The text, YAML and JSON files of a pipeline's folder, with the line of each key."""

import json
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from partita.core import limits
from partita.core.errors import UsageError
from partita.pipeline.errors import Errors

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""

NULL_WORDS = frozenset({"", "~", "null", "Null", "NULL"})
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,99})(_\d{3}){0,30}", re.ASCII)
_FLOAT = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+")(?=\s*(:)?)|[][{},\n]')
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class LongFloat(float):
    """A number with more digits than a float holds. It prints as it was written."""

    text: str

    def __repr__(self) -> str:
        return self.text


def read_float(text: str) -> float:
    number = float(text)
    if not number or not math.isfinite(number) or Decimal(text) == Decimal(repr(number)):
        return number
    long = LongFloat(number)
    long.text = str(text)
    return long


class Bare(str):
    """A YAML scalar without quotes. Its reader types it, since YAML itself makes False of `no` and 7 of `007`."""

    def typed(self) -> object:
        if self in NULL_WORDS:
            return None
        if self.lower() in ("true", "false"):
            return self.lower() == "true"
        if _INTEGER.fullmatch(self):
            return int(self)
        return read_float(self) if _FLOAT.fullmatch(self) else str(self)


@dataclass
class Document:
    file: str
    content: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    invalid: set[Place] = field(default_factory=set)
    """The places whose errors have been collected. What depends on one of them is not validated."""

    def is_valid(self, *place: str | int) -> bool:
        """Whether no error is known at this place, or at one that holds it."""
        return not any(place[:end] in self.invalid for end in range(len(place) + 1))

    def where(self, place: Place) -> str:
        while place and place not in self.lines:
            place = place[:-1]
        return f"{self.file}:{self.lines[place]}" if place else self.file

    def error(self, place: Place, cause: str, remedy: str = "") -> UsageError:
        return UsageError(cause, remedy, self.where(place))


def files_under(folder: Path, subfolder: str, suffixes: tuple[str, ...]) -> Iterator[str]:
    """Sorted paths relative to `folder`, without the hidden files that editors and systems leave."""

    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise UsageError(f"cannot be listed: {error.strerror}", "Make it a readable folder.", error.filename)

    for parent, folders, names in os.walk(folder / subfolder, onerror=refuse, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(suffixes) and not name.startswith("."):
                yield Path(parent, name).relative_to(folder).as_posix()


def read_text(folder: Path, file: str) -> str:
    try:
        with (folder / file).open(encoding="utf-8-sig") as stream:
            text = stream.read(limits.DEFINITION_BYTES + 1)
    except UnicodeDecodeError:
        raise UsageError("is not UTF-8 text", "Save it as UTF-8.", file) from None
    except OSError as error:
        raise UsageError(f"cannot be read: {error.strerror}", "Make it a readable file.", file) from None
    if "\0" in text:
        raise UsageError("is not UTF-8 text: it holds a NUL character", "Save it as UTF-8.", file)
    if len(text.encode()) > limits.DEFINITION_BYTES:
        cause = f"is larger than the limit of {limits.DEFINITION_BYTES // 2**20} MiB"
        raise UsageError(cause, "Move long lists of values into a source.", file)
    return text


def read_json(folder: Path, file: str) -> Document:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, value in pairs:
            if key in entries:
                raise UsageError(f"the key {key} appears twice in one object", "Keep one of them.", file)
            entries[key] = value
        return entries

    def constant(word: str) -> float:
        if word == "NaN":
            raise UsageError("holds NaN, with which nothing can be compared", "Write a number, or null.", file)
        return float(word)

    try:
        text = read_text(folder, file)
        content = json.loads(text, object_pairs_hook=mapping, parse_float=read_float, parse_constant=constant)
        return Document(file, content, _json_lines(text))
    except json.JSONDecodeError as error:
        remedy = "JSON takes double quotes, no comments, and no comma after the last entry."
        raise UsageError(f"is not valid JSON: {error.msg}", remedy, f"{file}:{error.lineno}") from None
    except (RecursionError, ValueError):
        raise UsageError("is nested too deeply, or holds too long a number", "Simplify it.", file) from None


def _json_lines(text: str) -> dict[Place, int]:
    """The line of each key, and of each list or object in a list. The text is valid JSON."""
    lines: dict[Place, int] = {}
    path: list[Any] = []
    line = 1
    for token in _JSON_TOKEN.finditer(text):
        if token[0] == "\n":
            line += 1
        elif token[2]:
            path[-1] = json.loads(token[1])
            lines[tuple(path)] = line
        elif token[0] in ("[", "{"):
            lines.setdefault(tuple(path), line)
            path.append(0 if token[0] == "[" else "")
        elif token[0] in ("]", "}"):
            path.pop()
        elif token[0] == "," and isinstance(path[-1], int):
            path[-1] += 1
    return lines


def read_yaml(folder: Path, file: str, errors: Errors | None = None) -> Document:
    """Keys are always text, and so are values: `Bare` if they had no quotes.

    Given `errors`, a repeated key is added to them and its first value is kept."""
    if errors is None:
        with Errors() as errors:
            return read_yaml(folder, file, errors)
    document, text = Document(file), read_text(folder, file)
    try:
        _Builder(document, yaml.parse(text, _LOADER), errors).build()
    except yaml.MarkedYAMLError as error:
        where = f"{file}:{error.problem_mark.line + 1}" if error.problem_mark else file
        remedy = 'Indent with spaces, and put quotes around a value that holds { } [ ] , * or ": ".'
        if (offset := text.find("\xa0")) >= 0:
            line = text.count("\n", 0, offset) + 1
            remedy = f"Line {line} has a no-break space, as text copied from a page may. Type a plain one. {remedy}"
        raise UsageError(f"is not valid YAML: {error.problem}", remedy, where) from None
    except yaml.YAMLError as error:
        raise UsageError(f"is not valid YAML: {str(error).splitlines()[0]}", "Remove the character.", file) from None
    return document


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    """Builds values from the parser's events, so that depth and aliases are bounded before they cost anything."""

    def __init__(self, document: Document, events: Iterator[Any], errors: Errors) -> None:
        self.document, self.events, self.errors = document, events, errors
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.size = self.depth = 0

    def build(self) -> None:
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                value = self.value(event, ())
                if self.document.content is None:
                    self.document.content = value or None
                elif value:
                    raise self.error(event, "holds a second YAML document", "Remove the --- line above it.")

    def error(self, event: Any, cause: str, remedy: str) -> UsageError:
        return UsageError(cause, remedy, f"{self.document.file}:{_line(event)}")

    def grow(self, event: Any, size: int, depth: int) -> None:
        self.size, self.depth = self.size + size, max(self.depth, depth)
        if self.size > limits.DEFINITION_BYTES:
            cause = f"its aliases expand past the limit of {limits.DEFINITION_BYTES // 2**20} MiB"
            raise self.error(event, cause, "Use fewer aliases inside aliases.")
        if depth > limits.NESTING_DEPTH:
            raise self.error(event, f"is nested deeper than the limit of {limits.NESTING_DEPTH}", "Flatten it.")

    def value(self, event: Any, place: Place) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                remedy = "Put quotes around a value that starts with *."
                # Neither this nor a tag is quoted, as it may be a password.
                raise self.error(event, "the alias names no anchor above it", remedy)
            value, size, height = self.anchors[event.anchor]
            self.grow(event, size, len(place) + height)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            remedy = "Put quotes around a value that starts with !. Write ${NAME} to read the environment."
            raise self.error(event, "a YAML tag is not supported", remedy)
        size, depth, self.depth = self.size, self.depth, 0
        self.grow(event, len(getattr(event, "value", "")) + 1, len(place))
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else Bare(event.value)
        else:
            value = self.mapping(place) if isinstance(event, yaml.MappingStartEvent) else self.sequence(place)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - size, self.depth - len(place)
        self.depth = max(self.depth, depth)
        return value

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def sequence(self, place: Place) -> list[Any]:
        values = []
        for position, event in enumerate(self.children()):
            self.document.lines[(*place, position)] = _line(event)
            values.append(self.value(event, (*place, position)))
        return values

    def mapping(self, place: Place) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        unclosed = None
        for event in self.children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error(event, "a key must be a name", "Put quotes around a value that starts with {.")
            key = str(self.value(event, place))
            # A repeated key's value gets a place of its own, so that the first keeps its lines.
            value = self.value(next(self.events), (*place, -1 if key in entries else key))
            if unclosed is not None and value == "":
                # Inside braces, YAML cuts `decimal(12,2)` at the comma and takes `2)` for a key.
                key, value = unclosed, Bare(f"{entries[unclosed]},{key}")
            elif key in entries:
                first = self.document.lines[(*place, key)]
                self.errors.add(self.error(event, f"the key {key} is also on line {first}", "Keep one of them."))
                self.document.invalid.add((*place, key))
                continue
            else:
                self.document.lines[(*place, key)] = _line(event)
            entries[key] = value
            unclosed = key if isinstance(value, Bare) and value.count("(") > value.count(")") else None
        return self.merged(entries, place) if "<<" in entries else entries

    def merged(self, entries: dict[str, Any], place: Place) -> dict[str, Any]:
        bases = entries.pop("<<")
        inherited: dict[str, Any] = {}
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise self.document.error((*place, "<<"), "<< merges mappings only", "Write <<: *anchor.")
            inherited |= {key: value for key, value in base.items() if key not in inherited}
        return inherited | entries
