"""Turns a model's inputs into rows."""
