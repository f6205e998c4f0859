"""The password of a server that partita starts. Every user of the machine can reach its port."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from prefect.settings import get_current_settings, load_current_profile, update_current_profile

from partita.core.errors import PartitaError
from partita.tasks import GENERATED_LOGIN

_CLIENT_SETTING = "PREFECT_API_AUTH_STRING"


class Password(NamedTuple):
    text: str
    """As Prefect takes it: `user:password`."""
    advice: str = ""
    """How to sign in, for the owner."""


@contextmanager
def server_password() -> Iterator[Password]:
    """A generated one is kept, so that a browser stays signed in. The owner's `prefect` commands find it in their
    profile, but only meanwhile, as they would send it to any other server too."""
    path = private_home() / "partita-password"
    with open(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        with FileLock(path.with_suffix(".lock")):
            path.chmod(0o600)
            if not (text := path.read_text().strip()):
                print(text := _generate(), file=file, flush=True)
            chosen = _chosen()
            if chosen is None or chosen.text == text:
                chosen = None
                fcntl.flock(file, fcntl.LOCK_SH)
                _set_in_profile(text)
        if chosen:
            yield chosen
            return
        try:
            yield Password(text, f"To sign in there, paste the line that this prints: cat {path}")
        finally:
            # Another service of this user may still need it.
            with FileLock(path.with_suffix(".lock")), suppress(BlockingIOError, PartitaError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if _in_profile() == text:
                    _set_in_profile(None)
                file.close()


def private_home() -> Path:
    """Prefect's home, whose database and log hold what the API shows."""
    home = get_current_settings().home
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in (*home.glob("prefect.db*"), *home.glob("partita-server.log")):
        with suppress(OSError):  # It is another user's, or SQLite has just removed it.
            path.chmod(0o600)
    return home


def _chosen() -> Password | None:
    settings = get_current_settings()
    for name, secret in {
        "PREFECT_SERVER_API_AUTH_STRING": settings.server.api.auth_string,
        _CLIENT_SETTING: settings.api.auth_string,
    }.items():
        if secret and secret.get_secret_value():
            return Password(secret.get_secret_value(), f"To sign in there, give your {name}.")
    return None


def _generate() -> str:
    return GENERATED_LOGIN + secrets.token_urlsafe(24)


def _in_profile() -> object:
    return next((value for key, value in load_current_profile().settings.items() if key.name == _CLIENT_SETTING), None)


def _set_in_profile(text: str | None) -> None:
    path = get_current_settings().profiles_path
    assert path
    try:
        with suppress(FileNotFoundError):
            path.chmod(0o600)  # Prefect creates a new one so.
        update_current_profile({_CLIENT_SETTING: text})
    except OSError as error:
        remedy = f"Make it writable, or choose a password: export {_CLIENT_SETTING}=user:password"
        raise PartitaError(f"the server's password cannot be saved: {error.strerror}", remedy, str(path)) from None
