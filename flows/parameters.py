"""Which flow stands for a command, and the parameters that stand for a request."""

import inspect
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from prefect import Flow

from partita.core.request import Command

FLOW_COMMANDS = (Command.RUN, Command.BACKFILL, Command.REPROCESS, Command.PUBLISH, Command.ROLLBACK)


def flow_of(command: Command) -> Flow[..., Any]:
    flow: Flow[..., Any] = getattr(import_module(f"partita.flows.{command}"), command)
    return flow


def parameters_of(command: Command, folder: Path, request: Mapping[str, Any]) -> dict[str, Any]:
    """`request` holds the fields of a `Request`. One from the registry lacks those that were added since."""
    renamed = {"date": request["day"], "run_id": request["undo_run_id"], "select": list(request["select"]) or None}
    values = {**request, **renamed, "pipeline": str(folder)}
    return {name: values[name] for name in inspect.signature(flow_of(command).fn).parameters if name in values}
