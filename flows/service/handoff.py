"""How a command finds `partita serve` and hands it work. Commands load this first, so it imports nothing heavy."""

import hashlib
import os
import stat
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any, NamedTuple

from partita.core.errors import PartitaError
from partita.core.location import Location
from partita.core.request import Request

INSTALLATION = (os.path.realpath(sys.prefix), os.path.realpath(__file__), str(os.stat(__file__).st_mtime_ns))
"""As it was when this process loaded it. Changes with the virtual environment, and when partita is upgraded."""


@dataclass(frozen=True, repr=False)
class Submission:
    """A command's request, with what decides whether another process would do just what the command would."""

    location: Location
    request: Request
    variables: Mapping[str, str]
    """The command's environment. It goes nowhere but through the private socket."""
    installation: tuple[str, ...]
    working_folder: str
    umask: int


class Message(NamedTuple):
    """`waiting`, `progress` and `started` come on the way. One of the kinds in `ENDINGS` comes last."""

    kind: str
    value: Any = None


WHICH_SERVER = "which server"
"""What a command sends in place of a submission."""
ENDINGS = ("outcome", "error", "bug", "declined")


class Declined(NamedTuple):
    reason: str
    server: dict[str, str]
    """The variables that point the command at the service's Prefect server."""


def make_submission(location: Location, request: Request) -> Submission:
    umask = os.umask(0o077)
    os.umask(umask)
    return Submission(location, request, dict(os.environ), INSTALLATION, os.getcwd(), umask)


def socket_path(folder: Path) -> Path:
    """Outside the pipeline, which may be deep, copied or wiped, and alike for cron and a shell, whatever TMPDIR is."""
    name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:32]
    return Path(f"/tmp/partita-{os.getuid()}/{name}.socket")


def is_private(folder: Path) -> bool:
    """Messages are pickles, so only a folder that no other user can enter is trusted."""
    status = folder.lstat()
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077


def connect(folder: Path) -> Connection | None:
    """None unless this user is serving this pipeline."""
    path = socket_path(folder)
    try:
        return Client(str(path), "AF_UNIX") if is_private(path.parent) else None
    except OSError:
        return None


def ask_for_server(folder: Path) -> dict[str, str] | None:
    """The variables that point at the Prefect server of this pipeline's `partita serve`, if that runs."""
    if (service := connect(folder)) is None:
        return None
    with service:
        send(service, WHICH_SERVER)
        answer = receive(service)
        return dict(answer.value) if answer.kind == "server" else None


def send(channel: Connection, value: object) -> None:
    """If the other end has gone, the next read says so."""
    with suppress(OSError):
        channel.send(value)


def receive(channel: Connection) -> Message:
    try:
        message: Message = channel.recv()
    except (EOFError, OSError):
        raise PartitaError(
            "partita serve stopped during the run",
            "`partita history` shows whether it had published. Run the command again to finish.",
        ) from None
    return message
