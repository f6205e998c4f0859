"""Calling a function that makes a dlt source, and reading one of its resources to the end."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dlt.common.configuration.container import Container
from dlt.common.pipeline import StateInjectableContext
from dlt.extract import DltResource, DltSource
from dlt.extract.exceptions import PipeException

from partita.core.errors import PartitaError, TransientError, suggest
from partita.pipeline.source_function import BOUNDS, DAY_NAMES
from partita.sources.dlt.records import as_rows
from partita.sources.dlt.replies import Replies
from partita.sources.python import Arguments, FunctionFetch

_FAILURES_IN_A_ROW = 3


class ResourceFetch(FunctionFetch):
    _outages: tuple[PartitaError, ...] = ()

    def _find_parameters(self) -> tuple[list[str], inspect.Parameter | None, bool]:
        """By name alone, as a dlt source's first parameter is usually a credential that dlt fills in."""
        parameters = {} if _is_made(self._function) else inspect.signature(self._function).parameters
        day = next((parameters[name] for name in DAY_NAMES if name in parameters), None)
        return [name for name in BOUNDS if name in parameters], day, False

    def _call(self, arguments: Arguments) -> Any:
        # dlt waits between its own tries, which a year of days must not each sit out.
        if len(self._outages) >= _FAILURES_IN_A_ROW:
            last = self._outages[-1]
            raise TransientError(f"not asked, as the {self._source.every}s before it failed: {last.cause}", last.remedy)
        replies, outages, self._outages = Replies(self._source), self._outages, ()
        try:
            # With a state of its own, or an incremental would go on from where a dlt pipeline of this process stopped.
            with replies.watched(), Container().injectable_context(StateInjectableContext(state={})):
                items = self._read(arguments)
            replies.check()
        except (Exception, SystemExit) as error:
            known = self._explain(_root_of(error), replies)
            self._outages = (*outages, known) if isinstance(known, TransientError) else ()
            raise known from None
        return None if items is None else as_rows(items, self._source, replies.credentials)

    def _read(self, arguments: Arguments) -> list[Any] | None:
        made = self._function if _is_made(self._function) else self._function(**dict(arguments))
        if made is None:
            return None
        chosen, involved = self._choose(made)
        for resource in (resource for resource in involved if resource.limit):
            cause = f"the resource {resource.name} has a limit, so it would give only its first records"
            raise PartitaError(cause, "Remove its `add_limit`.")
        items = list(chosen)
        if arguments and not (self._source.date_column or self._source.capture):
            self._check_windows(involved)
        return items

    def _choose(self, made: Any) -> tuple[Iterable[Any], Sequence[DltResource]]:
        """What to iterate, and the resources that then run."""
        if isinstance(made, DltSource):
            source = made.with_resources(self._name_among(made.resources, made.selected_resources))
            return source, source.resources.extracted
        listed = made if isinstance(made, list | tuple) else [made]
        if not (listed and all(isinstance(each, DltResource) for each in listed)):
            raise PartitaError(
                f"the function returned a value of type {type(made).__name__}",
                "Return a dlt source or resource. For a function that returns rows, write `python` in place of `dlt`.",
            )
        resources = {each.name: each for each in listed}
        resource = resources[self._name_among(resources, resources)]
        return resource, [resource]

    def _name_among(self, resources: Mapping[str, DltResource], selected: Mapping[str, DltResource]) -> str:
        name = self._source.resource or (next(iter(selected)) if len(selected) == 1 else self._job.table.name)
        if name in resources:
            return name
        if self._source.resource:
            raise PartitaError(f"the dlt source has no resource {name}", suggest(name, resources))
        raise PartitaError(
            f"the dlt source has several resources: {', '.join(resources)}",
            "Name one with `resource`, and declare a source for each other that you want.",
        )

    def _check_windows(self, resources: Sequence[DltResource]) -> None:
        every = self._source.every
        for resource in resources:
            # Until the resource has run, the wrapper may be empty.
            window: Any = getattr(resource.incremental, "incremental", resource.incremental)
            if window is not None and window.end_value is None:
                raise PartitaError(
                    f"the incremental of {resource.name} has no end, so a {every} would get later {every}s' rows too",
                    "Give it an `end_value`, or name a `date_column`.",
                )

    def _explain(self, error: BaseException, replies: Replies) -> PartitaError:
        known = error if isinstance(error, PartitaError) else self._explain_call(error)
        kind = TransientError if isinstance(known, TransientError) or replies.is_outage(error) else PartitaError
        return kind(replies.hide(known.cause), known.remedy, known.where)


def _is_made(target: Any) -> bool:
    """Whether it is a source or resource that needs no call."""
    return isinstance(target, DltSource) or (isinstance(target, DltResource) and target.args_bound)


def _root_of(error: BaseException) -> BaseException:
    """dlt wraps what a resource raises, which would hide the user's line and the kind of fault."""
    while isinstance(error, PipeException) and error.__cause__:
        error = error.__cause__
    return error
