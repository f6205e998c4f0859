"""Everything that only reads: status, plan, explain, diff and query."""
