"""Puts the templates, styles, scripts and data together."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterable
from functools import partial
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from partita.core.code import PROTECTION
from partita.core.redaction import redactor
from partita.reports import history, text
from partita.reports.html import checks, lineage, runs, summary
from partita.reports.html.commands import branch_option
from partita.reports.html.packing import pack
from partita.reports.html.values import FLAGS, STATES, Overview

SIGNATURE = '<meta name="generator" content="partita">'
"""Near the top of every report."""
_COMMAND = re.compile(r"`(partita [^`\n]+)`")
_STYLES = ("page.css", "days.css", "details.css")
_SCRIPTS = (
    *("data.js", "elements.js", "calendar.js", "periods.js", "chart.js", "details.js"),
    *("tables.js", "panel.js", "address.js", "page.js"),
)


def render(overview: Overview) -> str:
    style, script, concerns = static_files(_STYLES), static_files(_SCRIPTS), summary.concerns_of(overview)
    page = environment_for(overview.pipeline.timezone).get_template("page.html")
    return page.render(
        signature=Markup(SIGNATURE),
        policy=content_policy(style, script),
        style=style,
        script=script,
        data=pack(overview),
        overview=overview,
        pipeline=overview.pipeline,
        states=STATES,
        flags=FLAGS,
        branch_option=branch_option(overview.branch),
        protection=PROTECTION,
        diffs={(run["run_id"], run["started_at"]): runs.diff_of_run(overview, run) for run in overview.history["runs"]},
        concerns=concerns,
        headline=summary.headline(overview, concerns),
        graph=lineage.lay_out(overview.tables),
        box_height=lineage.BOX_HEIGHT,
        records={view.name: checks.records_of(view) for view in overview.tables},
    )


def environment_for(zone: str) -> Environment:
    environment = Environment(
        loader=PackageLoader("partita.reports.html"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=partial(_shown, redactor()),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "number": "{:,}".format,
        "around_commands": _COMMAND.split,
        "counted": text.count,
        "extent": text.extent,
        "failure_line": lambda pair: f"{pair[0]}: {pair[1].error}",
        "failure_text": lambda entry: f"{text.name_of(entry)}: {entry['error']}",
        "local_time": partial(text.local_time, zone=zone),
        "decision_line": partial(history.decision_line, zone=zone),
        "closure_line": partial(history.closure_line, zone=zone),
    }
    return environment


def _shown(mask: Callable[[str], str], value: object) -> object:
    """Marks that reorder text could make an error say something else."""
    return text.printable(mask(value)) if isinstance(value, str) and not isinstance(value, Markup) else value


def static_files(names: Iterable[str]) -> Markup:
    folder = files("partita.reports.html") / "static"
    return Markup("\n".join((folder / name).read_text("utf-8") for name in names))


def content_policy(style: str, script: str) -> Markup:
    """Nothing may be loaded, and only this style and this script may apply."""
    allowed = f"style-src '{_digest(style)}'; script-src '{_digest(script)}'; img-src data:"
    return Markup(f"default-src 'none'; {allowed}; base-uri 'none'; form-action 'none'")


def _digest(content: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}"
