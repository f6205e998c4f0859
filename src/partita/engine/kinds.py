"""Chooses a table's builder."""

from collections.abc import Mapping

from partita.engine.builder import Builder
from partita.engine.extract import SourceBuilder
from partita.engine.split import SplitBuilder
from partita.engine.transform import KeyedBuilder, ModelBuilder
from partita.pipeline.spec import Kind, Table
from partita.planning.state import State
from partita.storage.session import ExecutionContext

_BUILDERS: Mapping[Kind, type[Builder]] = {
    Kind.SOURCE: SourceBuilder,
    Kind.FULL: ModelBuilder,
    Kind.PARTITIONED: ModelBuilder,
    Kind.UPSERT: KeyedBuilder,
    Kind.SCD2: KeyedBuilder,
    Kind.SPLIT: SplitBuilder,
}


def builder_for(table: Table, state: State, context: ExecutionContext) -> Builder:
    return _BUILDERS[table.kind](table, state, context)
