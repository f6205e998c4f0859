"""The pipelines that `partita init` writes."""
