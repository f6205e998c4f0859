"""Keeps a schedule from running a source's uncommitted `query` or function, which the published code does not hold."""

from contextlib import suppress
from dataclasses import replace

from partita.core.errors import UsageError
from partita.pipeline.spec import PipelineSpec, Table
from partita.pipeline.versions import edited_settings, fetch_settings_of
from partita.registry.reader import Registry
from partita.workspace.git import committed_pipeline

_CODE_KEYS = ("query", "python", "dlt", "resource")


def without_source_drafts(pipeline: PipelineSpec, registry: Registry) -> tuple[PipelineSpec, list[str]]:
    """An edit is a draft until it is committed, or has fetched a delivery. Also returns the warnings."""
    coded = {name: each for name, each in pipeline.tables.items() if each.source and (each.source.query or each.python)}
    newest = registry.newest_deliveries() if coded else {}
    used = {name: newest[name].settings.query for name in coded if name in newest}
    if not (edited := [name for name in used if _differs(coded[name], used[name])]):
        return pipeline, []
    committed: dict[str, Table] = {}
    with suppress(UsageError):
        if (found := committed_pipeline(pipeline.folder)) is None:
            return pipeline, []
        committed = dict(found.tables)
    tables, warnings = dict(pipeline.tables), []
    for name in edited:
        own, other = tables[name], committed.get(name)
        if other and not _differs(own, other.fetch_settings.query):
            continue
        cause = f"{name}: its query or function is a draft, which a scheduled run leaves alone"
        remedy = "Commit it, or run it yourself."
        assert own.source is not None
        if not (other and other.source) or _differs(other, used[name]) or bool(own.python) != bool(other.python):
            raise UsageError(f"{cause}, and the committed one cannot stand in for the one that last ran", remedy)
        if own.source.query and not other.source.query:
            raise UsageError(f"{cause}, and the committed source has none", remedy)
        source = own.source.model_copy(update={key: getattr(other.source, key) for key in _CODE_KEYS})
        settings = fetch_settings_of(source, own.timezone, other.python)
        tables[name] = replace(own, source=source, python=other.python, fetch_settings=settings)
        warnings.append(f"{cause}, so the committed one is used. {remedy}")
    return replace(pipeline, tables=tables), warnings


def _differs(table: Table, terms: str) -> bool:
    return bool({"query", "python"}.intersection(edited_settings(terms, table.fetch_settings.query)))
