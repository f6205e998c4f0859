"""A diff as text, Markdown or an HTML page."""
