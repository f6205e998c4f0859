"""The Great Expectations gate, with partita's own expectations and those that a pipeline defines."""
