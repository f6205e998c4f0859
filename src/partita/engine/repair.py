"""Puts right the damaged files of the store that a run has come upon."""

from partita.engine.executor import Executor
from partita.engine.scheduler import RunContext
from partita.jobs import FetchJob
from partita.planning.planner import can_be_rebuilt
from partita.storage.store import raw_key


def repair(run: RunContext, steps: Executor) -> bool:
    """Restores raw files from their source, and marks builds to be made again. Says whether to try the rest again."""
    keys = {key for key, tried in run.damaged.items() if not tried}
    run.damaged.update(dict.fromkeys(keys, True))
    store, repaired = run.workspace.context.store, False
    for name, table in run.planner.pipeline.tables.items() if keys else ():
        facts = run.planner.snapshot.tables[name]
        for day, standing in run.planner.standings[name].items():
            build = standing.published
            if (
                build
                and can_be_rebuilt(standing)
                and keys & {file.key for file in (build.file, build.companion) if file}
            ):
                facts.damaged.add(day)
                repaired = True
        if table.source and table.source.path:
            lost = {
                day: kept.as_delivery(day)
                for (day, _), kept in facts.last_kept_as.items()
                if any(raw_key(part.sha256) in keys for part in kept.parts)
            }
            if lost:
                # Only for its effect on raw. What the source holds now is not recorded as a delivery.
                job = FetchJob(
                    run.workspace.context, table, run.planner.pipeline.folder, tuple(lost), (*lost.values(),)
                )
                list(steps.fetch([job]))
    restored = [key for key in keys if key.startswith("raw/") and store.is_intact(key)]
    if repaired or restored:
        run.ledger.warnings.append(
            "Damaged files in the store were restored or rebuilt. `partita verify` finds others."
        )
    return repaired or bool(restored)
