"""The Great Expectations gate, and partita's own expectations."""
