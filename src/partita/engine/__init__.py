"""The one loop: ask the planner, run a step, record it, publish."""
