"""`partita test`: models run on given rows, with no registry, server or data."""
