"""Every undocumented call into Great Expectations, and the stand-ins that make its import quick and quiet.

The library is imported inside the functions, so that importing this module is cheap. Call `warm_up` first.
"""

import gc
import importlib
import logging
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pandas as pd
    from great_expectations.expectations.expectation import Expectation

_IMPORT_LOCK = threading.Lock()
_REGISTRY_LOCK = threading.RLock()
"""The library keeps one registry for the process, and reads it throughout a validation."""
_BUILT_IN_MODULES = ("great_expectations.", "partita.")
_RESULT_FORMAT = {"result_format": "SUMMARY", "partial_unexpected_count": 50, "return_unexpected_index_query": False}


class Outcome(NamedTuple):
    passed: bool
    result: Mapping[str, Any]


def built_in_expectations() -> "dict[str, type[Expectation]]":
    """The library's and partita's, by type, without any that other code in the process has registered."""
    from great_expectations.expectations import registry

    with _REGISTRY_LOCK:
        registered = dict(registry._registered_expectations)
    return {name: kind for name, kind in registered.items() if kind.__module__.startswith(_BUILT_IN_MODULES)}


def is_abstract(kind: "type[Expectation]") -> bool:
    return kind.is_abstract()


def read_row_condition(saved: Any) -> Any:
    from great_expectations.expectations.row_conditions import deserialize_row_condition

    return deserialize_row_condition(saved)


def validate_frame(expectation: "Expectation", frame: "pd.DataFrame", extras: Mapping[str, Any]) -> Outcome:
    """A Validator's own steps, without the suite around them, which merges checks and swallows their errors.

    `extras` reach the expectation in its runtime configuration.
    """
    from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
    from great_expectations.validator.metrics_calculator import MetricsCalculator

    runtime = {"catch_exceptions": False, "result_format": dict(_RESULT_FORMAT), **extras}
    with _REGISTRY_LOCK:
        engine = PandasExecutionEngine(batch_data_dict={"rows": frame})
        needed = expectation.get_validation_dependencies(engine, runtime).get_metric_configurations()
        metrics, _ = MetricsCalculator(engine, show_progress_bars=False).compute_metrics(needed, runtime)
        validated = expectation.metrics_validate(metrics, runtime, engine)
    return Outcome(bool(validated.success), validated.result)


@contextmanager
def isolated_registry() -> Iterator[None]:
    """Defining a class registers it. Other threads wait outside this block, and what it replaced is put back.

    What it added is dropped if its module has been unloaded by the end. An installed module's classes stay, since a
    second import would not register them again.
    """
    from great_expectations.expectations import registry

    with _REGISTRY_LOCK:
        expectations = dict(registry._registered_expectations)
        renderers = {name: dict(each) for name, each in registry._registered_renderers.items()}
        metrics = {
            name: each | {"providers": dict(each["providers"])} for name, each in registry._registered_metrics.items()
        }
        try:
            yield
        finally:
            _restore(registry._registered_expectations, expectations, lambda kind: [kind])
            _restore(registry._registered_renderers, renderers, lambda each: [kind for kind, _ in each.values()])
            _restore(
                registry._registered_metrics, metrics, lambda each: [kind for kind, _ in each["providers"].values()]
            )


def _restore(entries: dict[str, Any], before: Mapping[str, Any], classes_of: Callable[[Any], list[type]]) -> None:
    for name in entries.keys() - before.keys():
        if any(kind.__module__ not in sys.modules for kind in classes_of(entries[name])):
            del entries[name]
    entries.update(before)


def warm_up() -> None:
    """Safe to call from several threads, and before a fork: it leaves no Python thread and nothing open."""
    with _IMPORT_LOCK:
        # Not `catch_warnings`, which would swap the filters of every other thread too.
        warnings.filterwarnings("ignore", module=r"great_expectations\.|partita\.expectations\.")
        warnings.filterwarnings("ignore", message=".* deprecated as of GX Core")
        _import_once()


@cache
def _import_once() -> None:
    logging.getLogger("great_expectations").setLevel(logging.CRITICAL + 1)
    with _collector_paused(), _deferred("scipy", "stats"):
        importlib.import_module("partita.expectations.pushdown")
    # Even a disabled bar starts a thread, and takes a lock that forked processes would share.
    bars = importlib.import_module("tqdm.auto").tqdm
    bars.monitor_interval = 0
    bars.set_lock(threading.RLock())


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The import makes many lasting objects, which the collector would walk again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _DeferredModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self.__name__), name)


@contextmanager
def _deferred(package: str, name: str) -> Iterator[None]:
    """Let `from package import name` yield a module that loads at first use. Only one check uses scipy.stats."""
    attributes = vars(importlib.import_module(package))
    deferred = _DeferredModule(f"{package}.{name}")
    attributes.setdefault(name, deferred)
    try:
        yield
    finally:
        if attributes[name] is deferred:
            del attributes[name]
