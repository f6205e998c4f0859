"""Carries out a request: fetch, build and gate table by table, commit the changeset, load the targets.

`run.py` has the loop, and `scheduler.py` the work on one table.
"""
