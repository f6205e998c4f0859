"""`${NAME}` in settings, read only at the moment of use so that no value holds a secret."""

import os
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus, unquote

from partita.errors import UsageError

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_PASSWORD = re.compile(r"(?:://[^/:@\s]*:(.+)@|[?&;]password=([^&;\s]+))", re.IGNORECASE)
_SHORTEST_SECRET = 4


def variable(name: str) -> str:
    if name not in os.environ:
        raise UsageError(f"the environment variable {name} is not set", f"Set it: export {name}=...", "pipeline.yaml")
    return os.environ[name]


def expand(template: str) -> str:
    return VARIABLE.sub(lambda match: variable(match[1]), template)


def redact(message: str, templates: Iterable[str]) -> str:
    """Hide what these settings read from the environment, and any password in them, in a library's message."""
    secrets: dict[str, str] = {}
    for template in templates:
        values = {os.environ.get(name, ""): f"${{{name}}}" for name in VARIABLE.findall(template)}
        for text in (template, *values):
            for match in _PASSWORD.finditer(text):
                secrets[match[1] or match[2]] = "***"
        secrets |= values
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET and not VARIABLE.fullmatch(secret):
            for form in (secret, quote(secret, safe=""), quote(secret), quote_plus(secret), unquote(secret)):
                message = message.replace(form, secrets[secret])
    return message
