"""Keeps a table's partitions readable as one table: each column must have a type that holds all its values."""

from collections.abc import Iterable, Mapping

from partita.core.build import Build
from partita.core.errors import PartitaError
from partita.core.period import PartitionKey
from partita.core.schema import Columns, unite
from partita.core.snapshot import Head, TableSnapshot

_CLOSED_REMEDY = (
    "Closed periods have the old type. Keep that, or rebuild all days with `partita reprocess --branch NAME` and "
    "`partita publish NAME --restate-closed --reason TEXT`."
)


def refuse_clashing_types(
    before: TableSnapshot, after: TableSnapshot, new: Mapping[PartitionKey, Build], all_or_none: bool
) -> dict[PartitionKey, str]:
    """The new builds that must give way to what was there before, each with the reason."""
    # After a change of `every`, the new periods replace all the old ones or none.
    grains = {period.grain for period in new if period} or {period.grain for period in after.published() if period}
    schemas = {key: build.file.columns for key, build in after.published().items() if key and key.grain in grains}
    if None in new or not (clash := _clash(schemas.values())):
        return {}
    fitting = dict.fromkeys(schema for period, schema in schemas.items() if period not in new)
    refused = {}
    for period, build in new.items():
        if error := _clash([*fitting, build.file.columns]):
            refused[period] = error
        else:
            fitting[build.file.columns] = None
    returning = [old.file.columns for period in refused if (old := before.head(period).latest)]
    refused = dict.fromkeys(new, clash) if all_or_none or _clash([*fitting, *returning]) else refused
    closed = dict.fromkeys(each for period, each in schemas.items() if period not in new and before.is_closed(period))
    # No `reprocess` on main rebuilds those.
    return {
        period: str(PartitaError(error.cause, _CLOSED_REMEDY) if _clash([*closed, new[period].file.columns]) else error)
        for period, error in refused.items()
    }


def clash_after_rollback(table: TableSnapshot, restored: Mapping[PartitionKey, Head]) -> str:
    """Why the partitions that a rollback restores could not be read beside those that it leaves, if so."""
    builds = {key: head.latest for key, head in {**table.heads, **restored}.items() if key and head.latest}
    if not (clash := _clash(build.file.columns for build in builds.values())):
        return ""
    left = (build for period, build in builds.items() if period not in restored)
    later = max(left, key=lambda build: build.id, default=None)
    return f"run {later.run_id} has since built {later.period} with other types, and {clash}" if later else str(clash)


def _clash(schemas: Iterable[Columns]) -> PartitaError | None:
    try:
        unite(schemas)
    except PartitaError as error:
        return error
    return None
