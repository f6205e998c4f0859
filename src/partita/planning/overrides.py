"""What an `accept` or a `skip` is about. It covers that and nothing else."""

from collections.abc import Iterable

from partita.core.build import Build, Digests, Fingerprint
from partita.core.checks import CheckResult, VerdictKey
from partita.core.digest import digest_of
from partita.core.period import PartitionKey
from partita.core.snapshot import Failure, OverrideKind, TableSnapshot


def skip_subject(fingerprint: Fingerprint) -> str:
    """A skip is about a partition's delivery and inputs, whatever its code."""
    data = fingerprint.delivery or _spell(fingerprint.inputs)
    return f"{data} | {_spell(fingerprint.lookups)}" if fingerprint.lookups else data


def is_skipped(table: TableSnapshot, period: PartitionKey, wanted: Fingerprint) -> bool:
    if period not in table.overrides:
        return False
    if not (skip_subject(wanted) or table.head(period).latest):
        # Clearing away the delivery that was given up on brings nothing new to try.
        return any(kind is OverrideKind.SKIP for kind, _ in table.overrides[period])
    # In format 1 the subject leaves out the lookups, which the failure that was given up on still has.
    last_try = table.failures.get(period) or table.head(period).latest
    subjects = [wanted]
    if last_try is None or last_try.fingerprint.lookups == wanted.lookups:
        subjects.append(wanted._replace(lookups=()))
    return any(table.has_override(period, OverrideKind.SKIP, skip_subject(each)) for each in subjects)


def is_left_out(keyed: TableSnapshot, fed: Build | None) -> bool:
    """A keyed table has no periods of its own, so its skips are of its feed's."""
    return fed is not None and keyed.has_override(fed.period, OverrideKind.SKIP, skip_subject(fed.fingerprint))


def accept_subject(build: Build, suite: str, results: Iterable[CheckResult]) -> str:
    """An accept is about these rows, made from these inputs, failing these checks in this way."""
    return " ".join([*_identify_build(build), suite, *(_identify_result(each) for each in results if each.blocks)])


def is_accepted(table: TableSnapshot, build: Build, suite: str, result: CheckResult) -> bool:
    return _accepts(table, build, suite, _identify_result(result))


def is_accepted_failure(table: TableSnapshot, failure: Failure) -> bool:
    return failure.build is not None and _accepts(table, failure.build, failure.suite, failure.suite)


def _accepts(table: TableSnapshot, build: Build, suite: str, term: str) -> bool:
    overrides = table.overrides.get(build.period, ())
    subjects = [subject.split(" ") for kind, subject in overrides if kind is OverrideKind.ACCEPT_BUILD]
    # In format 1 the subject is the file's hash alone.
    return any(
        terms == [build.file.sha256]
        or (terms[:2] == _identify_build(build) and term in terms[2:] and _saw_the_same(terms[2], suite))
        for terms in subjects
    )


def _saw_the_same(accepted: str, suite: str) -> bool:
    """Whether the checks saw the same rows of other tables."""
    then, now = (VerdictKey.parse(each).others for each in (accepted, suite))
    return then == now or not (then and now)


def _spell(digests: Digests) -> str:
    return " ".join(map("=".join, digests))


def _identify_build(build: Build) -> list[str]:
    return [build.file.sha256, digest_of([skip_subject(build.fingerprint)])]


def _identify_result(result: CheckResult) -> str:
    return digest_of(map(ascii, (result.check, result.column, result.expected, result.observed)))
