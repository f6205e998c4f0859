"""The refusal of the data files of a Delta, Iceberg or Hudi table. Only its log says which of them still count."""

import re

from partita.core.errors import PartitaError
from partita.sources.files.listing import Listing

_DATA_FILE = re.compile(r"(?P<root>.*?/)(?:[^/=]+=[^/]*/)*[^/]*[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[^/]*\.parquet")
"""Their writers put a UUID in each name, so other files cost no look at the folder."""
_LOGS = (("Delta", "_delta_log/", ".json"), ("Hudi", ".hoodie/", "hoodie.properties"))
_ICEBERG_DATA = "data/"


def refuse_table_formats(listing: Listing) -> None:
    files = (path for paths in listing.paths.values() for path in paths if path.endswith(".parquet"))
    for root in dict.fromkeys(match["root"] for match in map(_DATA_FILE.fullmatch, files) if match):
        logs = [(kind, root + folder, suffix) for kind, folder, suffix in _LOGS]
        if root.endswith(f"/{_ICEBERG_DATA}"):
            logs.append(("Iceberg", root.removesuffix(_ICEBERG_DATA) + "metadata/", ".metadata.json"))
        for kind, folder, suffix in logs:
            if any(name.endswith(suffix) for name in listing.names_in(folder)):
                raise PartitaError(
                    f"these are the files of a table in {kind}'s format, and may hold rows that it has replaced",
                    f"Read the table with {kind}'s own library in a `python` source, or export it to plain files.",
                    listing.location(root) or "./",
                )
