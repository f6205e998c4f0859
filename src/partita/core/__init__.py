"""Values that every layer shares."""

from partita.core.zone_rules import prefer_newer_rules

prefer_newer_rules()
