"""Loaded by the tests' Dask workers. It keeps them out of pipeline folders, and can hold one in mid-task."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

FORBIDDEN, TRAP = os.environ["TEST_FORBIDDEN_FOLDER"], Path(os.environ["TEST_TRAP"])


def watch(event, arguments):
    if event in ("open", "os.mkdir", "os.listdir", "os.scandir") and str(arguments[0]).startswith(FORBIDDEN):
        raise PermissionError(f"a worker reached for {arguments[0]}")
    if event == "os.rename" and str(arguments[1]).endswith(".parquet"):
        with suppress(FileNotFoundError):
            if TRAP.read_text() in str(arguments[1]):
                TRAP.rename(TRAP.with_name(f"caught-{os.getpid()}"))
                threading.Event().wait()


sys.addaudithook(watch)
