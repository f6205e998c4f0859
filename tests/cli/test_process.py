"""What only a process of its own can show."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

COMMAND = [sys.executable, "-m", "partita"]
HEAVY = {"prefect", "great_expectations", "pandas"}


def modules_after(folder, *commands, prelude=""):
    script = f"import sys\n{prelude}\nfrom partita.cli.app import invoke\n"
    script += f"assert not any([invoke(each) for each in {commands!r}])\nprint(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def test_reading_and_a_run_with_nothing_to_do_import_no_heavy_library(shop):
    shop.run()
    commands = ["status"], ["plan"], ["run"], ["history"], ["explain", "orders"], ["query", "from orders"], ["verify"]

    assert not HEAVY & modules_after(shop.folder, *commands)


def test_a_run_that_is_handed_over_never_imports_the_engine(shop):
    prelude = f"import partita.flows.launch\npartita.flows.launch.launch = lambda *_: {shop.run()!r}"

    modules = modules_after(shop.folder, ["run"], prelude=prelude)

    assert not modules & {*HEAVY, "partita.engine", "partita.pipeline", "duckdb", "sqlalchemy", "rich"}


def test_a_reader_that_leaves_ends_an_endless_query_quietly(shop):
    command = [*COMMAND, "query", "from range(10000000000)", "--format", "csv"]
    with subprocess.Popen(command, cwd=shop.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"range\n"
        process.stdout.close()

        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_ctrl_c_ends_a_query_that_has_yet_to_give_a_row(shop):
    script = (
        "import os, signal, sys, threading, pyarrow, partita.cli.app, partita.inspect.query\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT)).start()\n"
        "sys.exit(partita.cli.main())"
    )
    command = [sys.executable, "-c", script, "query", "select sum(hash(range)) from range(1000000000000)"]

    done = subprocess.run(command, cwd=shop.folder, capture_output=True, text=True, timeout=60)

    assert (done.returncode, done.stderr) == (130, "Interrupted.\n")


def test_a_terminal_gets_a_progress_bar_and_colour_but_no_escape_of_the_users(feed):
    project = feed([2, 2])
    project.run()
    script = (
        "from partita.cli.app import invoke\n"
        "invoke(['verify', '--recompute']); invoke(['status'])\n"
        "invoke(['query', \"select '[bold]' || chr(27) || '[7m'\", '--format', 'csv'])"
    )
    ours, theirs = pty.openpty()
    shown, environment = b"", {"TERM": "xterm", "PATH": os.environ["PATH"]}
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=project.folder, stdout=theirs, stderr=theirs, env=environment
    ):
        os.close(theirs)
        with suppress(OSError):  # Linux's way to say that the terminal has closed.
            while block := os.read(ours, 4096):
                shown += block
    os.close(ours)

    assert b"recompute events" in shown
    assert b"\x1b[32mcurrent" in shown
    assert b"[bold]\\x1b[7m" in shown
