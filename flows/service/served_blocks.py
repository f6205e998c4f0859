"""Secret blocks for a command that names no Prefect server, while `partita serve` has one."""

from pathlib import Path

from partita.flows.environment import has_server, prefect_imported
from partita.flows.secret_blocks import read_secret_block


def read_block_beside_serve(name: str, folder: Path) -> str:
    from partita.flows.service import handoff

    if has_server() or not (server := handoff.ask_for_server(folder)):
        return read_secret_block(name, folder)
    with prefect_imported():
        from partita.flows.service.server import using_server

        with using_server(server):
            return read_secret_block(name, folder)
