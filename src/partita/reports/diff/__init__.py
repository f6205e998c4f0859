"""A diff in words and figures, as text or Markdown."""
