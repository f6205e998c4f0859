"""Extract, transform, gate and load, with their retries: as Prefect tasks if there is a server, else as plain calls."""

GENERATED_LOGIN = "partita-owner:"
"""How a password that partita made for its own Prefect server starts."""

TELEMETRY_OFF = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
