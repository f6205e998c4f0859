"""From the arguments to a command, and from its end to an exit status."""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated

import typer
from typer.main import get_command

from partita.cli import INTERRUPTED, admin, diff, read, team, unit_tests, write
from partita.cli.output import complain, say, say_json
from partita.core.errors import PartitaError, UsageError

COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__: command
    for command in (
        *(admin.init, write.run, write.backfill, write.reprocess, write.publish, write.rollback),
        *(read.plan, read.status, read.history, read.explain, diff.diff, read.query, read.report),
        *(team.branch, team.close, team.reopen),
        *(admin.accept, admin.skip, write.check, unit_tests.test, admin.verify, admin.gc, admin.adopt, admin.serve),
    )
}


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say([f"partita {version('partita')}"])
        raise typer.Exit


def _partita(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Batch ETL that knows which code wrote which day: diff first, publish in one step, undo after.

    \b
    Example:
      partita init demo && cd demo && partita run
      partita reprocess --help
    """


def make_app(names: Sequence[str] = tuple(COMMANDS)) -> typer.Typer:
    settings = {"help_option_names": ["--help", "-h"], "max_content_width": 110}
    app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings=settings, callback=_partita)
    for name in names:
        app.command(name, short_help=(inspect.getdoc(COMMANDS[name]) or "").partition("\n")[0])(COMMANDS[name])
    return app


def invoke(arguments: Sequence[str]) -> int:
    """Returns the exit status. Only a bug is raised."""
    try:
        _dispatch(arguments or ["--help"])
    except typer.Exit as end:
        return end.exit_code
    except (KeyboardInterrupt, Exception) as error:
        if _is_interruption(error):
            complain(["Interrupted."])
            _answer_with("interrupted", arguments)
            return INTERRUPTED
        if not isinstance(error, PartitaError):
            _answer_with(f"partita met a bug: {type(error).__name__}", arguments)
            raise
        complain([f"Error: {error}"])
        _answer_with(str(error), arguments)
        return error.exit_status
    return 0


def _dispatch(arguments: Sequence[str]) -> None:
    # Typer takes milliseconds for each option that it is told of, so tell it only of the command that will run.
    named = [arguments[0]] if arguments[0] in COMMANDS else []
    command = get_command(make_app(named or tuple(COMMANDS)))
    try:
        with command.make_context("partita", list(arguments)) as context:
            command.invoke(context)
    except typer.TyperException as error:
        remedy = f"`{' '.join(['partita', *named])} --help` shows how to use it."
        if arguments[0].startswith(("--pipeline", "--json")):
            remedy = "Options go after the command's name, as in `partita status --pipeline DIR`."
        raise UsageError(error.format_message(), remedy) from None


def _is_interruption(error: BaseException | None) -> bool:
    """DuckDB turns a Ctrl-C into an error of its own."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interruption(error.__context__))


def _answer_with(error: str, arguments: Sequence[str]) -> None:
    if "--json" in arguments:
        say_json({"error": error})
