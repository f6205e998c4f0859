"""Tells the refund story on a temporary copy of examples/shop: load, fix, diff, publish, roll back."""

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
FIX = "where status <> 'refunded'"


def tell_story(shop: Path) -> None:
    heading("Load two days of orders. The revenue of 2026-01-10 includes a refund.")
    partita("run")
    partita("query", SALES)

    heading(f"Fix models/daily_sales.sql by adding: {FIX}")
    model = shop / "models" / "daily_sales.sql"
    model.write_text(model.read_text().replace("from orders\n", f"from orders\n{FIX}\n"))
    partita("status")

    heading("See what would change, before any reader does.")
    partita("reprocess", "--dry-run")

    heading("Publish it in one step. 2026-01-11 had no refund, so it keeps its file.")
    partita("reprocess")
    partita("query", SALES)

    heading("Ask where the new number came from.")
    partita("explain", "daily_sales", "2026-01-10")

    heading("Take it back.")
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
    """One Prefect server for every step. Without it, each command would start its own."""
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
