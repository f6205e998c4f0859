"""A pipeline opened with its registry, store and targets."""
