"""The code that the registry keeps: what main runs, and what it no longer accepts from a folder."""

from collections.abc import Mapping
from typing import NamedTuple

PROTECTION = ".protected"
"""Stands among the tables' names for `protected: true`, which is published and rolled back as code is."""


class TableCode(NamedTuple):
    version: str
    """The label under which the registry has the table's definition."""
    extras_digest: str = ""
    """A digest of its suite, and of the settings that its version leaves out."""
    extras: str | None = None
    """Those as JSON, with its files' names. None if an upgrade took the code over from release 0.1.0."""


class Retirement(NamedTuple):
    command: str
    """`publish` replaced the code, or `rollback` rejected it."""
    run_id: str


class PublishedCode(NamedTuple):
    code: TableCode | None = None
    """None if main does not have the table."""
    retired: Mapping[str, Retirement] = {}
    """By `retirement_keys`. A folder that holds such code does not get to run it."""

    def retirement_of(self, code: TableCode | None) -> Retirement | None:
        if is_same_code(code, self.code):
            return None
        return next((self.retired[key] for key in retirement_keys(code) if key in self.retired), None)

    def replaced_by(self, code: TableCode | None, retirement: Retirement | None = None) -> "PublishedCode":
        """With a `retirement`, the code that it has now may not come back by itself."""
        retired = {key: each for key, each in self.retired.items() if key not in retirement_keys(code)}
        if retirement:
            has_same_version = code and self.code and code.version == self.code.version
            retired[retirement_keys(self.code)[-1 if has_same_version else 0]] = retirement
        return PublishedCode(code, retired)

    def taken_up(self, code: TableCode | None) -> "PublishedCode":
        """A folder has run this code on main. As it has had the table, its absence from now on is a removal."""
        return PublishedCode(code, {key: each for key, each in self.replaced_by(code).retired.items() if key})


def retirement_keys(code: TableCode | None) -> list[str]:
    """A version is retired whole, or only with one suite. The empty key stands for the table's absence."""
    return [code.version, f"{code.version} {code.extras_digest}"] if code else [""]


def is_same_code(one: TableCode | None, other: TableCode | None) -> bool:
    if one is None or other is None:
        return one is other
    is_unknown = one.extras is None or other.extras is None
    return one.version == other.version and (is_unknown or one.extras_digest == other.extras_digest)
