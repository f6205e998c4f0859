"""JSON and JSON Lines: finding the records, each with its line and its text."""

import io
import json
import re
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

from partita.core import limits
from partita.core.errors import PartitaError
from partita.sources.casting.json_text import DECODER
from partita.sources.formats import batches
from partita.sources.formats.batches import Fault
from partita.sources.formats.saved_pages import Envelope
from partita.sources.formats.text import Text, count_lines

_SPACE = re.compile(r"[ \t\r\n]*")
_TOO_DEEP = Fault(f"it is nested deeper than the limit of {limits.NESTING_DEPTH}", "Deliver flatter records.")
_REMEDY = "Correct the JSON, or have it delivered again."
_SET_RECORDS = "Set `records` to the dotted path of the list."


class Record(NamedTuple):
    line: int
    text: str
    value: Any
    """A `Fault` if it is not JSON."""


Pages = set[str]
"""Gathers, for each document with its records at a path, how it says that more follow, or else ""."""
Walk = Generator[Record, None, int]
"""Yields records, and returns the position after what it has read."""


def records_of_document(text: Text, path: str | None, pages: Pages) -> Iterator[Record]:
    if text.is_larger_than(limits.JSON_DOCUMENT_BYTES):
        raise PartitaError(
            f"the JSON document is larger than the limit of {limits.JSON_DOCUMENT_BYTES // 2**20:,} MiB",
            "Deliver it as JSON Lines (.jsonl), which is read piece by piece.",
            text.location,
        )
    return _Document(text.read_all(), 1, text.location, pages).records(path)


def records_of_lines(text: Text, path: str | None, pages: Pages) -> Iterator[Record]:
    while (first := text.line) and (lines := text.read_lines(batches.BATCH_CHARACTERS)):
        for number, line in enumerate(io.StringIO(lines, newline=""), first):
            if not (line := line.strip()):
                continue
            if path:
                yield from _Document(line, number, text.location, pages).records(path)
            else:
                yield Record(number, line, _decode_line(line))


def _decode_line(line: str) -> Any:
    try:
        return _checked(DECODER.decode(line), line)
    except json.JSONDecodeError as error:
        if line.lstrip().startswith(("//", "/*", "#", "```")):
            return Fault("the line is not JSON: it is a comment or a code fence", "Remove it.")
        remedy = "Write one whole record a line. Name a file that is one JSON document .json."
        return Fault(f"the line is not JSON: {_reason(error)}", remedy)
    except RecursionError:
        return _TOO_DEEP


def _reason(error: json.JSONDecodeError) -> str:
    if error.doc[error.pos : error.pos + 1] in ("}", "]") and error.doc[: error.pos].rstrip().endswith(","):
        return f"a comma follows the last item, before character {error.colno}"
    return f"{error.msg[0].lower()}{error.msg[1:].removesuffix(' at')} at character {error.colno}"


def _checked(value: Any, text: str) -> Any:
    if len(text) > 2 * limits.NESTING_DEPTH and text.count("[") + text.count("{") > limits.NESTING_DEPTH:
        level = [value]
        for _ in range(limits.NESTING_DEPTH + 1):
            nested = [each for each in level if isinstance(each, dict | list)]
            if not nested:
                return value
            level = [member for each in nested for member in (each.values() if isinstance(each, dict) else each)]
        return _TOO_DEEP
    return value


class _Document:
    """Decodes one record at a time, so that only the text is held whole, and each record's line is known."""

    def __init__(self, text: str, first_line: int, location: str, pages: Pages) -> None:
        self._pages, self._envelope = pages, Envelope()
        self._text, self._first_line, self._location = text, first_line, location
        self._line, self._counted = first_line, 0

    def records(self, path: str | None) -> Iterator[Record]:
        position = self._skip(0)
        try:
            while True:
                position = self._skip((yield from self._value(position, path.split(".") if path else [], path)))
                self._pages.add(self._envelope.promise)
                self._envelope = Envelope()
                if position == len(self._text):
                    return
        except json.JSONDecodeError as error:
            raise self._error(f"it is not JSON: {_reason(error)}", _REMEDY, error.pos) from None
        except RecursionError:
            raise self._error(*_TOO_DEEP, self._counted) from None

    def _value(self, position: int, steps: Sequence[str], path: str | None) -> Walk:
        opening = self._text[position : position + 1]
        if opening == "[" and not steps:
            return (yield from self._list(position))
        if opening == "[" and steps[0].isdecimal():
            return (yield from self._member(position, steps, path))
        if opening == "{" and steps:
            return (yield from self._object(position, steps, path))
        if opening == "{" and not path:
            return (yield from self._record(position))
        DECODER.raw_decode(self._text, position)
        cause = f"there is no list at {path}" if path else "it holds no list of records"
        raise self._error(cause, _SET_RECORDS, position)

    def _record(self, position: int) -> Walk:
        value, end = DECODER.raw_decode(self._text, position)
        self._line += count_lines(self._text[self._counted : position])
        self._counted, text = position, self._text[position:end]
        yield Record(self._line, text, _checked(value, text))
        return end

    def _list(self, position: int) -> Walk:
        position = self._skip(position + 1)
        done = self._text.startswith("]", position)
        self._envelope.has_records = not done
        while not done:
            position, done = self._after((yield from self._record(position)), "]")
        return position + 1

    def _member(self, start: int, steps: Sequence[str], path: str | None) -> Walk:
        position, place, wanted = self._skip(start + 1), 0, int(steps[0])
        done = self._text.startswith("]", position)
        while not done:
            if place == wanted:
                position = yield from self._value(position, steps[1:], path)
            else:
                value, position = DECODER.raw_decode(self._text, position)
                # An object right beside the records describes them. Further out, it has records of its own.
                for key, each in value.items() if len(steps) == 1 and isinstance(value, dict) else ():
                    self._envelope.add(key, each)
            position, done = self._after(position, "]")
            place += 1
        if place <= wanted:
            raise self._error(f"there is no list at {path}", _SET_RECORDS, start)
        return position + 1

    def _object(self, start: int, steps: Sequence[str], path: str | None) -> Walk:
        position, keys, found = self._skip(start + 1), [], 0
        done = self._text.startswith("}", position)
        while not done:
            key, position = DECODER.raw_decode(self._text, self._expect(position, '"'))
            position = self._skip(self._expect(self._skip(position), ":") + 1)
            keys.append(key)
            if list(steps[: key.count(".") + 1]) == key.split("."):
                found += 1
                position = yield from self._value(position, steps[key.count(".") + 1 :], path)
            else:
                value, position = DECODER.raw_decode(self._text, position)
                self._envelope.add(key, value)
            position, done = self._after(position, "}")
        if found != 1:
            shown = ", ".join(batches.quoted(key) for key in keys[:30]) or "no keys"
            cause = f"there is {'more than one' if found else 'no'} list at {path}; found {shown}"
            raise self._error(cause, _SET_RECORDS, start)
        return position + 1

    def _after(self, position: int, closing: str) -> tuple[int, bool]:
        """Where the next member starts, or where the closing bracket is and True."""
        position = self._skip(position)
        if self._text.startswith(closing, position):
            return position, True
        return self._skip(self._expect(position, ",") + 1), False

    def _expect(self, position: int, mark: str) -> int:
        if not self._text.startswith(mark, position):
            raise json.JSONDecodeError(f"Expecting '{mark}'", self._text, position)
        return position

    def _skip(self, position: int) -> int:
        space = _SPACE.match(self._text, position)
        assert space is not None
        return space.end()

    def _error(self, cause: str, remedy: str, position: int) -> PartitaError:
        return PartitaError(cause, remedy, f"{self._location}:{self._first_line + count_lines(self._text[:position])}")
