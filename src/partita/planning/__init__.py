"""Pure functions from a pipeline, a snapshot and a request to each partition's status and the work to do.

Read `state.py` first, then `status.py` and `work.py`.
"""
