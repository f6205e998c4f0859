"""`verify` and `gc` for people."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from partita.core.outcome import Cleanup
from partita.reports.problems import Problem, failure_lines
from partita.reports.text import count, extent, grouped

if TYPE_CHECKING:
    from partita.core.outcome import Verification


def damage_lines(found: "Verification") -> Iterator[str]:
    damage = [Problem(table=it["table"], partition=it["partition"], error=it["problem"]) for it in found["problems"]]
    yield from failure_lines(damage, "Problem")
    if damage:
        yield "  `partita reprocess --full-refresh` rebuilds from the kept deliveries; --date and --select narrow it."
        yield "  It restores a damaged delivery whose file is unchanged. Read any other again with `partita backfill`."


def verification_lines(found: "Verification", recompute: bool) -> Iterator[str]:
    for (table, why), some in grouped(found["not_recomputed"], lambda it: (it["table"], it["problem"])).items():
        yield f"Not recomputed, as it was {why}: {table} ({extent(some)})"
    if not found["files"]:
        yield "Nothing was verified: of the tables and days chosen, none is published."
        return
    done = f"Hashed {count(found['files'], 'file')} of {count(found['partitions'], 'partition')}"
    done += f", and recomputed {found['recomputed']:,}" if recompute else ""
    yield f"{done}: {count(len(found['problems']), 'problem') if found['problems'] else 'all intact'}."


def collection_lines(freed: "Cleanup") -> Iterator[str]:
    files = f"{count(freed['builds'], 'build')} and {count(freed['raw'], 'delivered file')}"
    yield f"{'Would free' if freed['dry_run'] else 'Freed'} {size(freed['bytes'])}: {files}."
    recent = count(freed["keep_days"], "day")
    yield f"Kept {count(freed['kept'], 'file')}, for what is published now or was in the last {recent}."


def size(bytes_: int) -> str:
    from rich.filesize import decimal

    return decimal(bytes_)
