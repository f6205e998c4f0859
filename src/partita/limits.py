"""Bounds on input, set well above real use. `docs/limits.md` lists them."""

LINE_BYTES = 16 * 2**20
COLUMNS = 2_000
NESTING_DEPTH = 100
PAGES = 100_000
REPLY_BYTES = 2**30
UNPACKED_BYTES = 64 * 2**30
WORKBOOK_UNPACKED_BYTES = 2**30
DEFINITION_BYTES = 4 * 2**20
RANGE_DAYS = 36_600
