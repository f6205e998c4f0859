"""Who is running a command."""

import getpass
import os


def user_name() -> str:
    try:
        return os.environ.get("PARTITA_USER") or getpass.getuser()
    except (KeyError, OSError):
        # A container's user often has no name.
        return f"uid {os.getuid()}"
