"""`${NAME}` in settings, read only at the moment of use so that no value holds a secret."""

import os

from partita.core.errors import UsageError
from partita.core.redaction import VARIABLE as VARIABLE


def variable(name: str) -> str:
    if name not in os.environ:
        raise UsageError(f"the environment variable {name} is not set", f"Set it: export {name}=...", "pipeline.yaml")
    return os.environ[name]


def expand(template: str) -> str:
    return VARIABLE.sub(lambda match: variable(match[1]), template)
