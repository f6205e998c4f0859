"""Run one built-in check on a job's days: many days at once while they pass, and each on its own rows otherwise."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from partita.core.checks import CheckResult
from partita.core.errors import is_transient
from partita.core.grain import Grain
from partita.expectations import messages
from partita.expectations.checks import read_check
from partita.expectations.per_column import PER_COLUMN
from partita.expectations.per_table import PER_TABLE
from partita.expectations.per_value import PER_VALUE, PerValue, presence, validate_framed
from partita.expectations.results import Finding, check_results, failures_among
from partita.expectations.rows import Scope
from partita.expectations.validation import Frame, validate
from partita.jobs import GateJob, GateSpec
from partita.storage.session import DuckDBSession

BATCH_ROWS = 1_000_000
"""Days are reduced together up to this many rows, which bounds memory where little can be reduced."""
_VALUES_LOOKED_AT = 50


def run_check(session: DuckDBSession, job: GateJob, saved: Mapping[str, Any], reduce: bool) -> list[CheckResult]:
    try:
        check = read_check(saved, job.table.grain or Grain.DAY)
    except Exception as error:
        return check_results(job, saved, "", [messages.unable(error)] * len(job.specs))
    findings = _findings(Scope(session, job.table, check, job.specs), reduce)
    return check_results(job, saved, check.expected, findings)


def _findings(scope: Scope, reduce: bool) -> Iterator[Finding | str]:
    """For each day a finding, or why there is none."""
    kind, check = PER_VALUE.get(scope.check.name), scope.check
    if reduce and kind and kind.deciding and not isinstance(check.condition, str):
        for batch in _batches(scope, kind):
            yield from _bisect(scope.on(batch), kind)
    else:
        yield from _each_partition(scope)


def _batches(scope: Scope, kind: PerValue) -> Iterator[Sequence[GateSpec]]:
    """Runs of days that can be read as one table, and compare with the same rows if with any."""
    batch: list[GateSpec] = []
    rows, shared = 0, None
    for spec in scope.specs:
        setting = spec.file.columns, kind.reads_others and _other_table(scope.on([spec]))
        if batch and (setting != shared or rows + spec.file.rows > BATCH_ROWS):
            yield batch
            batch, rows = [], 0
        batch.append(spec)
        rows, shared = rows + spec.file.rows, setting
    if batch:
        yield batch


def _other_table(scope: Scope) -> str | None:
    return scope.tables().get(scope.check.kwargs["table"].lower())


def _bisect(scope: Scope, kind: PerValue) -> list[Finding | str]:
    """Halve a run of days until the days that hold an offending value stand alone."""
    try:
        if _has_no_failure(scope, kind):
            return [Finding(True, failures_among(scope, 0, scope.on([spec]).count())) for spec in scope.specs]
    except Exception:
        # It may be one day's fault. Each meets its own error, or none, on its own rows.
        return list(_each_partition(scope))
    if len(scope.specs) == 1:
        return list(_each_partition(scope))
    middle = len(scope.specs) // 2
    return _bisect(scope.on(scope.specs[:middle]), kind) + _bisect(scope.on(scope.specs[middle:]), kind)


def _has_no_failure(scope: Scope, kind: PerValue) -> bool:
    assert kind.deciding
    frames = (kind.frame(scope, rows) for rows in kind.slices(kind.deciding(scope).hold()))
    # A share of the deciding rows says nothing, but a day with no failure meets any `mostly`.
    return all(validate_framed(scope, (frame, changed | {"mostly": 1})).passed for frame, changed in frames)


def _each_partition(scope: Scope) -> Iterator[Finding | str]:
    name = scope.check.name
    find = _on_every_row if name in PER_VALUE else PER_TABLE.get(name) or PER_COLUMN[name]
    for spec in scope.specs:
        try:
            yield find(scope.on([spec]))
        except Exception as error:
            if is_transient(error):
                raise
            yield messages.unable(error)


def _on_every_row(scope: Scope) -> Finding:
    kind, rows = PER_VALUE[scope.check.name], scope.rows().hold()
    verdicts, places = [], []
    failures = considered = 0
    for part in kind.slices(rows):
        passed, result = validate_framed(scope, kind.frame(scope, part))
        verdicts.append(passed)
        places += part.ids(result.get("partial_unexpected_index_list") or [])
        failures += result.get("unexpected_count") or 0
        considered += part.count - part.repeated - (result.get("missing_count") or 0)
    if len(verdicts) > 1 and failures:
        verdicts = [_is_mostly_met(scope, (considered - failures) / considered)]
    passed = all(verdicts)
    offending = rows.values(sorted(places)[:_VALUES_LOOKED_AT])
    if kind.frame is presence:
        offending = [value for value in offending if value is not None]
    observed = failures_among(scope, failures, rows.count)
    return Finding(passed, observed, messages.examples(offending), () if passed else scope.failing(places))


def _is_mostly_met(scope: Scope, share: float) -> bool:
    """For a partition that was validated in slices."""
    bound = {"column": "share", "min_value": float(scope.check.kwargs.get("mostly", 1))}
    return validate("expect_column_values_to_be_between", bound, Frame(1, {"share": np.array([share])})).passed
