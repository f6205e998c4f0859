"""Which partitions are to blame for the values that a table repeats.

A value belongs to one partition: to one that is not being tested, or else to one that has it published, or else to the
oldest. Every other partition that has the value is to blame, and so is the owner if it has the value twice.
"""

from collections.abc import Collection, Sequence
from math import ceil

from partita.expectations.tested_table import PART, TestedTable

VALUES_PER_PASS = 4_000_000
"""More would fill all the memory that DuckDB may use, before it spilled any to disk."""
_REPEATED = '"repeated values"'
_CLASHES = '"clashing values"'


def blame_repeats(
    table: TestedTable, subjects: Sequence[int], blocked: Collection[int], is_error: bool
) -> tuple[str, dict[int, list[int]]]:
    """A SELECT of the failing rows, and for each build that has some, the owners of their values."""
    job, db = table.job, table.db
    own, rows = table.rows(subjects), table.rows(range(len(job.builds)))
    # With few new rows, only their values need be held in memory.
    new, total = sum(job.builds[part].file.rows for part in subjects), sum(build.file.rows for build in job.builds)
    is_few = 2 * new < total
    passes = ceil((new if is_few else total) / VALUES_PER_PASS) or 1
    count = 0
    for number in range(passes):
        share = f"v0 IS NOT NULL AND hash(v0) % {passes} = {number}"
        wanted = f"v0 IN (SELECT v0 FROM ({own}) WHERE {share})" if is_few else share
        into = f"INSERT INTO {_REPEATED}" if number else f"CREATE TEMP TABLE {_REPEATED} AS"
        [(found,)] = db.execute(
            f"{into} SELECT v0 FROM ({rows}) WHERE {wanted} GROUP BY v0 HAVING count(*) > 1"
        ).fetchall()
        count += found
    if not count:
        return f"{own} LIMIT 0", {}
    if len(job.builds) == 1:
        return f"FROM ({own}) SEMI JOIN {_REPEATED} USING (v0)", {}
    published = {part: build for part in subjects if (build := job.published.get(job.builds[part].period))}
    held = f"SELECT v0, {PART}, count(*) AS copies FROM ({rows}) SEMI JOIN {_REPEATED} USING (v0) GROUP BY ALL"
    kept = f"(v0, {PART}) IN (SELECT (v0, {PART}) FROM ({table.rows_of(published)}) SEMI JOIN {_REPEATED} USING (v0))"
    # One that has failed already, and keeps its rows, must not make the value's first owner fail too.
    failed = [part for part, build in enumerate(job.builds) if build.period in job.failed]
    rank = (
        f"CASE WHEN {_among(blocked)} THEN 4 WHEN {_among(failed)} THEN 2 WHEN NOT {_among(subjects)} THEN 0 "
        f"WHEN {kept if published else 'false'} THEN 1 ELSE 3 END * {len(job.builds)} + {PART}"
    )
    db.execute(
        f"CREATE TEMP TABLE {_CLASHES} AS WITH held AS MATERIALIZED ({held}) SELECT v0, {PART}, owner FROM held "
        f"JOIN (SELECT v0, min({rank}) % {len(job.builds)} AS owner FROM held GROUP BY v0) USING (v0) "
        f"WHERE {_among(subjects)} AND (owner != {PART} OR copies > 1)"
    )
    owners: dict[int, list[int]] = {}
    for part, owner in db.execute(f"SELECT DISTINCT {PART}, owner FROM {_CLASHES} ORDER BY ALL").fetchall():
        owners.setdefault(part, []).append(owner)
    if is_error:
        owners = _fewest(owners, set(subjects), blocked)
    return f"FROM ({own}) SEMI JOIN (FROM {_CLASHES} WHERE {_among(owners)}) USING (v0, {PART})", owners


def _among(parts: Collection[int]) -> str:
    return f"({PART} IN ({', '.join(map(str, parts))}))" if parts else "false"


def _fewest(owners: dict[int, list[int]], subjects: Collection[int], blocked: Collection[int]) -> dict[int, list[int]]:
    """Spares a build whose rivals are blocked themselves. It is tested again without them."""
    blamed = {
        part
        for part, its in owners.items()
        if part in blocked or part in its or any(each not in subjects for each in its)
    }
    for part, its in owners.items():
        if not blamed.issuperset(its):
            blamed.add(part)
    return {part: its for part, its in owners.items() if part in blamed}
