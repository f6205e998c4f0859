"""Tells the refund story on a temporary copy of examples/shop: load, branch, diff, publish, roll back."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTITA = [sys.executable, "-m", "partita"]
SALES = "select order_date, orders, revenue, _version from daily_sales order by order_date"
BRANCH = "fix/refunds"
FIX = "where status <> 'refunded'"


def tell_story(shop: Path) -> None:
    heading("Load two days of orders. The revenue of 2026-01-10 includes a refund.")
    partita("run")
    partita("query", SALES)

    heading(f"Fix models/daily_sales.sql by adding: {FIX}")
    model = shop / "models" / "daily_sales.sql"
    model.write_text(model.read_text().replace("from orders\n", f"from orders\n{FIX}\n"))

    heading("Build it on a branch, and see every row that changes.")
    partita("reprocess", "--branch", BRANCH)

    heading("The branch has the new number. Main's readers still have the old one.")
    partita("query", SALES, "--branch", BRANCH)
    partita("query", SALES)

    heading("This is the diff for a pull request.")
    partita("diff", BRANCH, "--format", "markdown")

    heading("Publish it in one step. 2026-01-11 had no refund, so it keeps its file.")
    partita("publish", BRANCH)
    partita("query", SALES)

    heading("Ask where the new number came from.")
    partita("explain", "daily_sales", "2026-01-10")

    heading("Take it back, code included.")
    partita("rollback", "--last")
    partita("query", SALES)


def heading(text: str) -> None:
    print(f"\n# {text}", flush=True)


def partita(*arguments: str) -> None:
    typed = " ".join(f'"{each}"' if each == SALES else shlex.quote(each) for each in arguments)
    print(f"\n$ partita {typed}", flush=True)
    if status := subprocess.run([*PARTITA, *arguments], stderr=subprocess.STDOUT).returncode:
        sys.exit(f"That command ended with status {status}.")


@contextmanager
def serving(log: Path) -> Iterator[None]:
    """With it, every step runs as a Prefect flow, in a process that has its libraries loaded."""
    port = str(free_port())
    print(f"$ partita serve --port {port} &", flush=True)
    with log.open("w") as errors:
        command = [*PARTITA, "serve", "--port", port]
        service = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True)
    try:
        if not (ready := next((line for line in service.stdout or () if line.startswith("Ready")), "")):
            sys.exit(f"partita serve did not start:\n{log.read_text()}")
        print(ready, end="", flush=True)
        yield
    finally:
        service.terminate()
        service.communicate()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # The demo must not reach a registry, store or server that this shell is set up for.
    for name in [name for name in os.environ if name.startswith(("PARTITA_", "PREFECT_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="partita-demo-") as scratch:
        shop, leftovers = Path(scratch, "shop"), shutil.ignore_patterns(".partita", "*.duckdb")
        shutil.copytree(Path(__file__).parent / "shop", shop, ignore=leftovers)
        os.environ["PREFECT_HOME"] = str(Path(scratch, "prefect"))
        os.chdir(shop)
        with serving(Path(scratch, "serve.log")):
            tell_story(shop)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
