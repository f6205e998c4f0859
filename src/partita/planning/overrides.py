"""What an `accept` or a `skip` is about. It covers that and nothing else."""

from collections.abc import Iterable

from partita.core.records import CheckResult, digest_of
from partita.planning.facts import Build, Failure, OverrideKind, TableFacts


def acceptance(build: Build, suite: str, results: Iterable[CheckResult]) -> str:
    """The subject of an `accept`: these rows, made from these inputs, failing these checks in this way."""
    return " ".join([*_identify_build(build), suite, *(_identify_failure(each) for each in results if each.blocks)])


def is_accepted(facts: TableFacts, build: Build, result: CheckResult) -> bool:
    return _accepts(facts, build, _identify_failure(result))


def is_settled(facts: TableFacts, failure: Failure) -> bool:
    return failure.build is not None and _accepts(facts, failure.build, failure.suite)


def _accepts(facts: TableFacts, build: Build, term: str) -> bool:
    decisions = facts.decisions.get(build.day, ())
    subjects = [subject.split(" ") for ruling, subject in decisions if ruling is OverrideKind.ACCEPT_BUILD]
    # In format 1 the subject is the file's hash alone.
    return any(
        terms == [build.file.sha256] or (terms[:2] == _identify_build(build) and term in terms[2:])
        for terms in subjects
    )


def _identify_build(build: Build) -> list[str]:
    return [build.file.sha256, digest_of([build.recipe.inputs])]


def _identify_failure(result: CheckResult) -> str:
    return digest_of(map(ascii, (result.check, result.column, result.expected, result.observed)))
