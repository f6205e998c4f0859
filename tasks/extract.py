"""Keep a source's deliveries as raw, and read them into typed rows."""

from collections.abc import Sequence

from partita.core.build import Build
from partita.core.delivery import Delivery
from partita.reports.text import count
from partita.tasks.attempts import Step

extract = Step("extract", "Keep a source's deliveries as raw, or read them into typed rows.")


def summarise_fetch(deliveries: Sequence[Delivery]) -> str:
    parts = [part for delivery in deliveries for part in delivery.parts]
    absent = sum(not delivery.digest for delivery in deliveries)
    kept = f"kept {count(len(parts), 'file')}, {count(sum(part.size for part in parts), 'byte')}"
    return f"{kept}; nothing delivered for {count(absent, 'day')}" if absent else kept


def summarise_checksums(deliveries: Sequence[Delivery]) -> str:
    return f"took the checksums of {count(len(deliveries), 'partition')}"


def summarise_extract(builds: Sequence[Build]) -> str:
    read = f"read {count(sum(built.file.rows for built in builds), 'row')}"
    dropped = sum(built.rows_dropped for built in builds)
    return f"{read}, rejected {dropped:,}" if dropped else read
