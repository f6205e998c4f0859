"""Bring a target in line with what is published."""

from partita.tasks.attempts import Step

load = Step("load", "Bring a target in line with what is published.")
