"""How a table's versions, columns and code change."""

import difflib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

from partita.core.build import Build
from partita.core.diff import TableChange
from partita.inspect.diff.sides import Pair
from partita.pipeline.spec import Definition

_ABSENT = "(none)"


def table_change(
    name: str, pairs: Sequence[Pair], definitions: Mapping[str, Definition], is_added_or_removed: bool
) -> TableChange:
    before = [pair.before for pair in pairs if pair.before]
    after = [pair.after for pair in pairs if pair.after]
    old, new = (_types(before), _types(after)) if before and after else ({}, {})
    steps = {
        (pair.before.version if pair.before else _ABSENT, pair.after.version if pair.after else _ABSENT)
        for pair in pairs
        if (pair.before and pair.after) or (is_added_or_removed and (pair.before or pair.after))
    }
    return TableChange(
        table=name,
        versions_before=_versions(before),
        version_after=_versions(after or before)[-1],
        columns_added=[column for column in new if column not in old],
        columns_removed=[column for column in old if column not in new],
        columns_retyped=[
            f"{column}: {' or '.join(types)} to {' or '.join(new[column])}"
            for column, types in old.items()
            if new.get(column, types) != types
        ],
        code_diff="\n".join(
            line
            for was, now in sorted(steps, key=lambda step: (len(step[0]), step))
            for line in diff_lines(definitions, was, now)
        ),
    )


def diff_lines(definitions: Mapping[str, Definition], was: str, now: str) -> Iterator[str]:
    """Between two versions."""
    old, new = ([] if label == _ABSENT else _lines(definitions[label]) for label in (was, now))
    return difflib.unified_diff(old, new, was, now, lineterm="", n=2)


def _types(builds: Iterable[Build]) -> dict[str, list[str]]:
    """A column has several types if the partitions were built by several versions."""
    types: dict[str, set[str]] = {}
    for columns in dict.fromkeys(build.file.columns for build in builds):
        for name, type_ in columns:
            types.setdefault(name, set()).add(type_)
    return {name: sorted(each) for name, each in types.items()}


def _versions(builds: Iterable[Build]) -> list[str]:
    return sorted({build.version for build in builds}, key=lambda label: int(label[1:]))


def _lines(definition: Definition) -> list[str]:
    code = definition.code
    if definition.language == "python":
        code = "\n".join(f"# {module}\n{text}" for module, text in json.loads(code).items())
    settings = []
    for key, value in json.loads(definition.settings).items():
        nested = {f"{key}.{name}": each for name, each in value.items()} if isinstance(value, dict) else {key: value}
        settings += [f"{name}: {json.dumps(each, ensure_ascii=False)}" for name, each in nested.items()]
    # Last and far apart, so that unchanged settings do not show as the context of a change in the code.
    return [*code.strip().splitlines(), *([""] * 2 if code else []), *settings]
