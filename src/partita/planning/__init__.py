"""Pure functions from a pipeline, a snapshot and a request to each partition's status and the work to do.

Read them in this order:

1. `state.py`: a snapshot with a changeset over it.
2. `status.py`: the states that a partition can be in.
3. `table_planner.py`: which of them it is in, such as stale.
4. `dependencies.py`: which partitions a model's partition reads.
5. `work.py`: what a request does about it.
"""
