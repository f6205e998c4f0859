"""Extract, transform, gate and load as Prefect tasks."""

import os

GENERATED_LOGIN = "partita-owner:"
"""How a password that partita made for its own Prefect server starts."""

TELEMETRY_OFF = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}

# Here, because Prefect reads these when it is imported. `partita.flows` imports this package first.
for _name, _value in TELEMETRY_OFF.items():
    os.environ.setdefault(_name, _value)
