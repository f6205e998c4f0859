"""The events that automations react to."""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.events import Event, emit_event

from partita.core.outcome import Outcome, PublishedEntry
from partita.core.partition import Entry
from partita.core.period import Period
from partita.registry.flow_runs import RecordedRun, runs_not_loaded_before
from partita.registry.reader import Registry
from partita.reports.outcome import failure_message
from partita.reports.text import grouped

GATE_FAILED = "partita.gate.failed"
TABLE_PUBLISHED = "partita.table.published"
_FAILED_PARTITIONS_NAMED = 400
# Prefect takes 1.5 MB in an event.
_PARTITIONS_IN_AN_EVENT = 10_000
_NAMESPACE = uuid.UUID("5d0c3f0e-6f0b-4d55-9a53-1f7f4f6f2b8e")


def announce_failed_gates(outcome: Outcome) -> None:
    """One event for each table, so that a bad backfill is one alert."""
    blocked = [entry for entry in outcome["failed"] if entry["stage"] == "gate"]
    for table, entries in grouped(blocked, lambda entry: entry["table"]).items():
        emit_event(
            GATE_FAILED,
            resource=_resource(outcome["pipeline"], table),
            payload={
                "run_id": outcome["run_id"],
                "pipeline": outcome["pipeline"],
                "table": table,
                "partitions": [entry["partition"] for entry in entries[:_FAILED_PARTITIONS_NAMED]],
                "message": failure_message(entries),
            },
        )


def announce_publications(client: SyncPrefectClient, registry: Registry, run: RecordedRun, flow_run_id: str) -> None:
    """Raises if the server did not take them, which `emit_event` would not."""
    related = [{"prefect.resource.id": f"prefect.flow-run.{flow_run_id}", "prefect.resource.role": "flow-run"}]
    events = [Event.model_validate(event | {"related": related}) for event in publication_events(registry, run)]
    if events:
        client.request("POST", "/events", json=[event.model_dump(mode="json") for event in events])


def publication_events(registry: Registry, run: RecordedRun) -> Iterator[dict[str, Any]]:
    """A run that loads the targets also announces what earlier runs had published and not loaded."""
    is_loaded = run.has_loaded_targets
    runs = [run, *(runs_not_loaded_before(registry, run) if is_loaded else ())]
    announced = (entry for each in reversed(runs) for entry in (*each.published, *each.completed))
    newest = {(entry["table"], entry["partition"]): entry for entry in announced}
    for table, entries in grouped(newest.values(), lambda entry: entry["table"]).items():
        entries.sort(key=_start_of)
        for start in range(0, len(entries), _PARTITIONS_IN_AN_EVENT):
            yield {
                # The same each time, so that Prefect drops one that is sent again after a crash.
                "id": uuid.uuid5(_NAMESPACE, f"{run.run_id} {run.row} {table} {start}"),
                "event": TABLE_PUBLISHED,
                "resource": _resource(registry.pipeline, table) | {"partita.loaded": str(is_loaded).lower()},
                "payload": {
                    "run_id": run.run_id,
                    "command": run.command,
                    "pipeline": registry.pipeline,
                    "table": table,
                    **_partitions(entries[start : start + _PARTITIONS_IN_AN_EVENT]),
                },
            }


def _start_of(entry: Entry) -> tuple[Any, ...]:
    return (Period.parse(entry["partition"]).first_mark,) if entry["partition"] else ()


def _partitions(entries: Sequence[PublishedEntry]) -> dict[str, list[str | None]]:
    return {
        "partitions": [entry["partition"] for entry in entries],
        "withdrawn": [entry["partition"] for entry in entries if entry["version"] is None],
        "partial": [entry["partition"] for entry in entries if "partial" in entry],
    }


def _resource(pipeline: str, table: str) -> dict[str, str]:
    return {
        "prefect.resource.id": f"partita.table.{pipeline}.{table}",
        "prefect.resource.name": f"{pipeline}.{table}",
        "partita.pipeline": pipeline,
        "partita.table": table,
    }
