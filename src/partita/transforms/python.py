"""Python models: frames in, one frame out."""

import ast
import decimal
import re
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from partita.core.build import Build
from partita.core.errors import PartitaError, is_transient
from partita.core.schema import FLOAT_TYPES, NULL_TYPE, Column, Columns, is_numeric
from partita.core.sql import identifier
from partita.jobs import BuildSpec
from partita.pipeline.python_imports import parse_python
from partita.pipeline.python_loader import explain_exception
from partita.pipeline.spec import PythonCode, Table
from partita.storage.periods import is_in, parameter_values
from partita.storage.relations import PARTITION
from partita.storage.session import DuckDBSession
from partita.storage.slices import select_seen
from partita.transforms.columns import find_lost_value
from partita.transforms.computed_integers import refuse_computed
from partita.transforms.dates import FrameDate
from partita.transforms.decimals import EXACT
from partita.transforms.frame_filters import FilterCheck, OwnRows, noting_bounds
from partita.transforms.frame_versions import lookups_of, refuse_days_off, watching
from partita.transforms.frame_windows import noting_windows, refuse_cut_windows
from partita.transforms.frames import from_frame, to_frame
from partita.transforms.long_integers import find_long_integers, refuse_rounded
from partita.transforms.output import write_output
from partita.transforms.outside_reads import OutsideReadError, load_model
from partita.transforms.pandas_rules import sql_rules
from partita.transforms.trials import carries_history, hash_row
from partita.transforms.uncaptured import refusing_empty_merges
from partita.transforms.window_replays import needed_rows

_Result = list[tuple[str, pa.Array]]
_Call = Callable[[BuildSpec], _Result]
_RESULT = "_partita_result"
_LONG_NUMBER = re.compile(r"[\d_]{16}")
_DISGUISES = {("TIMESTAMP", "DATE"), ("TIMESTAMP", "TIMESTAMP_NS"), ("VARCHAR", "UUID"), ("VARCHAR", "JSON")}
"""The type that pandas gives back, and the input's type that it may stand for."""


def python_model(table: Table, code: PythonCode, session: DuckDBSession) -> Callable[[BuildSpec], Build]:
    floats = {name.lower() for name, type_ in table.declared_columns if type_ in FLOAT_TYPES}
    call = partial(_call, code, _names_partition(code), _constants(code), floats, session)
    return lambda spec: write_output(table, spec, partial(_run, table, call, session, spec), session)


def _names_partition(code: PythonCode) -> bool:
    return any(
        PARTITION.name in (getattr(node, "value", None), getattr(node, "attr", None))
        for module in code.modules.values()
        if PARTITION.name in module.text
        for node in ast.walk(ast.parse(module.text))
    )


def _constants(code: PythonCode) -> set[object]:
    trees = (
        parse_python(module.text, module.file) for module in code.modules.values() if _LONG_NUMBER.search(module.text)
    )
    return {node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)}


def _run(table: Table, call: _Call, session: DuckDBSession, real: BuildSpec, spec: BuildSpec) -> tuple[str, Columns]:
    """Any spec but the `real` one is a trial's."""
    if spec is not real:
        return _select_result(call(spec), spec, session)
    may_reach_back = spec.longer_inputs or table.model.lookback
    with watching(lookups := lookups_of(spec)), ExitStack() as stack:
        watch = stack.enter_context(noting_windows(table, spec, session.timezone)) if may_reach_back else None
        bounds = stack.enter_context(noting_bounds()) if watch else set()
        result = call(spec)
    selected = partial(_select_result, result, spec, session)
    attempt = partial(_attempt, table, call, session)
    own_rows = cache(partial(_hash_own_rows, table, result, spec, session))
    refuse_days_off(lookups, spec, lambda: attempt(spec) not in (None, own_rows()), session)
    if watch and (lone := {window for window, has_company in watch.has_company.items() if not has_company}):
        FilterCheck(table, spec, attempt, session).refuse_hidden_periods(bounds, lone, own_rows)
    keys = (key for seen in spec.longer_inputs for key in seen.keys)
    if not (watch and spec.longer_inputs and (watch.windows or bounds) and session.store.is_intact(*keys)):
        return selected()
    if not (table.reads_itself and carries_history(table, spec, *selected(), session)):
        refuse_cut_windows(table, spec, watch.windows, attempt, session)
        FilterCheck(table, spec, attempt, session).refuse(bounds, own_rows)
    return selected()


def _attempt(table: Table, call: _Call, session: DuckDBSession, spec: BuildSpec) -> OwnRows | None:
    """None if the model cannot run on those inputs."""
    try:
        return _hash_own_rows(table, call(spec), spec, session)
    except (PartitaError, duckdb.Error) as error:
        if is_transient(error):
            raise
        return None


def _hash_own_rows(table: Table, result: _Result, spec: BuildSpec, session: DuckDBSession) -> OwnRows:
    select, columns = _select_result(result, spec, session)
    name = table.model.date_column
    is_own = is_in(identifier(name), spec.period) if name and spec.period else "true"
    hashes = session.db.execute(f"SELECT {hash_row(columns)} FROM ({select}) WHERE {is_own}").fetchall()
    return Counter(each for (each,) in hashes)


def _call(
    code: PythonCode,
    with_partition: bool,
    constants: set[object],
    floats: set[str],
    session: DuckDBSession,
    spec: BuildSpec,
) -> _Result:
    with refusing_empty_merges(spec):
        result, long_integers = _call_once(code, with_partition, constants, session, spec)
    exact = [(name, values) for name, values in result if name.lower() not in floats]
    refuse_rounded(exact, long_integers)
    refuse_computed(exact, long_integers, partial(_call_once, code, with_partition, constants, session, spec))
    return result


def _call_once(
    code: PythonCode, with_partition: bool, constants: set[object], session: DuckDBSession, spec: BuildSpec
) -> tuple[_Result, NDArray[np.int64]]:
    """Also gives the long integers that the model was given."""
    inputs = {
        seen.table.lower(): session.db.sql(
            select_seen(session.store, seen, spec.period, with_partition)
        ).to_arrow_table()
        for seen in spec.inputs
    }
    places = max((getattr(field.type, "scale", 0) for rows in inputs.values() for field in rows.schema), default=0)
    offered = _parameters(code, spec, session.timezone) | {name: to_frame(rows) for name, rows in inputs.items()}
    long_integers = find_long_integers(inputs.values(), constants)
    del inputs
    arguments = {name: offered[name.lower()] for name in code.parameters if name.lower() in offered}
    # The modules run afresh, so no other period or trial leaves state in them, and the rounding that they set holds.
    with decimal.localcontext(EXACT), load_model(code) as function:
        try:
            with sql_rules():
                frame = function(**arguments)
        except (MemoryError, OutsideReadError):
            raise
        except (Exception, SystemExit) as error:
            raise _explain(code, error) from error
    return from_frame(needed_rows(frame), places), long_integers


def _parameters(code: PythonCode, spec: BuildSpec, zone: str) -> dict[str, object]:
    if spec.period is None:
        return {}
    offered: dict[str, object] = {"date": FrameDate.of(spec.period.first_day)}
    for name in {"start", "end"}.intersection(code.parameters):
        offered[name] = pd.Timestamp(parameter_values(spec.period, zone)[name]).tz_convert(zone)
    return offered


def _explain(code: PythonCode, error: BaseException) -> PartitaError:
    explained = explain_exception(code, error)
    if isinstance(error, TypeError) and re.search("object dtype|dtype object", str(error)):
        remedy = "Decimals are Python objects: use `.astype(float)`, or stay exact with `.transform(pd.Series.cumsum)`."
        return PartitaError(explained.cause, remedy, explained.where)
    return explained


def _select_result(result: _Result, spec: BuildSpec, session: DuckDBSession) -> tuple[str, Columns]:
    # By position, as DuckDB would rename a repeated name.
    session.db.register(_RESULT, pa.table({f"c{place}": values for place, (_, values) in enumerate(result)}))
    input_types = {name.lower(): type_ for seen in reversed(spec.inputs) for name, type_ in seen.columns}
    fields, columns = [], []
    for (name, values), found in zip(result, session.columns(f"FROM {_RESULT}"), strict=True):
        type_ = _choose_type(found, values, input_types.get(name.lower(), found.type), session)
        fields.append(f"{'NULL' if values.null_count == len(values) else found.name}::{type_} AS {identifier(name)}")
        columns.append(Column(name, type_))
    return f"SELECT {', '.join(fields)} FROM {_RESULT}", tuple(columns)


def _choose_type(found: Column, values: pa.Array, input_type: str, session: DuckDBSession) -> str:
    """A column that keeps an input's name gets that type back, if its values are of that sort and fit."""
    if found.type in (NULL_TYPE, input_type):
        return input_type
    if found.type in FLOAT_TYPES:
        # pandas fills a column of any type that has no values with NaN.
        return input_type if values.null_count == len(values) and not is_numeric(input_type) else found.type
    both_exact = is_numeric(found.type) and is_numeric(input_type) and input_type not in FLOAT_TYPES
    alike = both_exact or (found.type, input_type) in _DISGUISES
    return input_type if alike and find_lost_value(session, _RESULT, found, input_type) is None else found.type
