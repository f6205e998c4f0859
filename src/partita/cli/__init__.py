"""The `partita` command. Each command imports the engine itself, so that none pays for another's libraries."""

import gc
import io
import os
import sys

from partita.core.interpreter import tune_interpreter

INTERRUPTED = 130
_PLATFORMS = ("linux", "darwin")


def main() -> int:
    if sys.platform not in _PLATFORMS:
        cause = f"partita runs on Linux and macOS, and this is {sys.platform}"
        print(f"Error: {cause}\n  Run it in WSL, a container or a virtual machine.", file=sys.stderr)
        return 1
    tune_interpreter()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        from partita.cli.app import invoke

        return invoke(sys.argv[1:])
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        import traceback

        from partita.core.redaction import redact

        sys.stderr.write(redact(traceback.format_exc()))
        return 1
    finally:
        # The answer is complete. Whatever a user's code prints as the process ends must not follow it.
        os.dup2(2, 1)
        gc.freeze()
