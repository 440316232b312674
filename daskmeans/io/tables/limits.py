"""The stated limits on tables. docs/tables.md lists them."""

MAX_COLUMNS = 20_000
MAX_FEATURES = 100_000
MAX_LEVELS = 1_000
MAX_LINE_BYTES = 4 * 2**20
