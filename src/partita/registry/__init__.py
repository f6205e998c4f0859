"""The registry's tables, and the only code that reads or writes them."""
