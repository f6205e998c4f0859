"""Messages for someone who filled in a deployment's form, which has fields where the command has flags."""

import re

from partita.core.errors import PartitaError
from partita.core.outcome import Outcome
from partita.core.snapshot import Stage
from partita.flows.parameters import FLOW_COMMANDS, flow_of

# A whole command in backticks and a quoted value stay as they are.
_FLAGS = re.compile(
    r"""`[^`]*`|"[^"\n]*"|(?<!\w)'[^'\n]*'"""
    r"""|(?<![\w-])(?P<verb>[Aa]dd )?(?P<flags>--[a-z][a-z-]*(?: --[a-z][a-z-]*)*)(?: (?:TEXT|DIR|"why"))?"""
)
_VERBS = {"Add ": "Set ", "add ": "set ", None: ""}


def for_the_form(result: Outcome | PartitaError) -> Outcome | PartitaError:
    """Rewords refusals only. Other failures quote users' SQL and data, in which `--` is no flag."""
    if isinstance(result, PartitaError):
        reworded = _with_field_names(str(result))
        return result if reworded == str(result) else PartitaError(reworded)
    for entry in result["failed"]:
        if entry["stage"] == Stage.REVIEW:
            entry["error"] = _with_field_names(entry["error"])
    return result


def _with_field_names(text: str) -> str:
    """`Add --restate-closed --reason TEXT` becomes "Set `restate_closed` and `reason`"."""
    fields = {name for command in FLOW_COMMANDS for name in flow_of(command).parameters.properties}

    def reword(match: re.Match[str]) -> str:
        names = [flag.removeprefix("--").replace("-", "_") for flag in (match["flags"] or "").split()]
        if not (names and fields.issuperset(names)):
            return match[0]
        return _VERBS[match["verb"]] + " and ".join(f"`{name}`" for name in names)

    return _FLAGS.sub(reword, text)
