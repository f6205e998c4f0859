"""The format that a file's name stands for."""

FORMATS = {
    "tsv": "tsv",
    "tab": "tsv",
    "json": "json",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "parquet": "parquet",
    "pq": "parquet",
    "xlsx": "xlsx",
    "xlsm": "xlsx",
    # Not readable, but the message should be about workbooks.
    "xls": "xlsx",
    "ods": "xlsx",
}


def format_of(path: str) -> str:
    return FORMATS.get(path.lower().removesuffix(".gz").rpartition(".")[2], "csv")
