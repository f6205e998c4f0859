"""`verify` and `gc` for people."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from partita.core.outcome import BranchSummary, Cleanup, ClosureResult, Remark, SourceComparison
from partita.reports.problems import Problem, failure_lines
from partita.reports.text import aligned, count, extent, grouped, local_time, one_line

if TYPE_CHECKING:
    from partita.core.outcome import Verification


def damage_lines(found: "Verification") -> Iterator[str]:
    damage = _as_problems(found["problems"])
    yield from failure_lines(damage, "Problem")
    if damage:
        yield "  `partita reprocess --full-refresh` rebuilds from the kept deliveries; --date and --select narrow it."
        yield "  It restores a damaged delivery whose file is unchanged. Read any other again with `partita backfill`."
    if compared := found.get("sources"):
        yield from failure_lines(_as_problems(compared["unanswered"]), "No answer")
        yield from failure_lines(_as_problems(compared["differences"]), "Differs")
        for command in dict.fromkeys(each["command"] for each in compared["differences"]):
            yield f"  Correct it with: {command}"


def _as_problems(remarks: Sequence[Remark]) -> list[Problem]:
    return [Problem(table=it["table"], partition=it["partition"], error=it["problem"]) for it in remarks]


def verification_lines(found: "Verification", recompute: bool) -> Iterator[str]:
    for (table, why), some in grouped(found["not_recomputed"], lambda it: (it["table"], it["problem"])).items():
        yield f"Not recomputed, as it was {why}: {table} ({extent(some)})"
    if found["files"]:
        done = f"Hashed {count(found['files'], 'file')} of {count(found['partitions'], 'partition')}"
        done += f", and recomputed {found['recomputed']:,}" if recompute else ""
        yield f"{done}: {count(len(found['problems']), 'problem') if found['problems'] else 'all intact'}."
    else:
        yield "Nothing was verified: of the tables and periods chosen, none is published."
    if compared := found.get("sources"):
        yield _comparison_line(compared)


def _comparison_line(compared: SourceComparison) -> str:
    if not compared["asked"]:
        return "No source was asked: files and captures never are, and nothing else chosen has been read."
    differing, unanswered = len(compared["differences"]), len(compared["unanswered"])
    findings = [f"{differing:,} {'differs' if differing == 1 else 'differ'}"] if differing else []
    findings += [f"{unanswered:,} got no answer"] if unanswered else []
    return f"Asked the sources for {count(compared['asked'], 'partition')}: {', '.join(findings) or 'none differs'}."


def collection_lines(freed: "Cleanup") -> Iterator[str]:
    files = f"{count(freed['builds'], 'build')} and {count(freed['raw'], 'delivered file')}"
    yield f"{'Would free' if freed['dry_run'] else 'Freed'} {size(freed['bytes'])}: {files}."
    recent = count(freed["keep_days"], "day")
    for name in freed["branches"]:
        yield f"{'Would drop' if freed['dry_run'] else 'Dropped'} the branch {name}, which was idle for {recent}."
    yield f"Kept {count(freed['kept'], 'file')}, for what is published now or was in the last {recent}."


def branch_lines(branches: Sequence[BranchSummary], zone: str) -> Iterator[str]:
    if not branches:
        yield "There is no branch. `partita reprocess --branch NAME` creates one."
        return
    rows = [["branch", "by", "updated", "changed", "failed", "behind main", "code"]]
    for each in branches:
        counts = [f"{each['changed']:,}", f"{each['failed']:,}", count(each["behind"], "publication")]
        updated = local_time(each["updated_at"], zone)
        rows.append([each["name"], one_line(each["user"]), updated, *counts, ", ".join(each["code"]) or "-"])
    yield from aligned(rows, right={3, 4})


def closure_lines(result: ClosureResult) -> Iterator[str]:
    what = f"{count(result['partitions'], 'partition')} of {', '.join(result['tables'])}"
    if result["action"] == "close":
        yield f"Closed {what}, through {result['day']}."
    else:
        yield f"Reopened {what}, from {result['day']}. The next run publishes any corrections that were waiting."


def size(bytes_: int) -> str:
    from rich.filesize import decimal

    return decimal(bytes_)
