"""What databases, APIs and Python functions share."""
