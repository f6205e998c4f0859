"""Bring a target in line with what is published."""

from partita.tasks.retries import step_task

load = step_task("load", "Bring a target in line with what is published.")
