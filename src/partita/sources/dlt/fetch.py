"""Keep the records of one resource of a dlt source as raw."""

from partita.core.build import Failed
from partita.core.delivery import Delivery
from partita.jobs import FetchJob
from partita.sources.dlt.runtime import dlt_running_in
from partita.sources.python import fetch_function


def fetch_dlt(job: FetchJob) -> list[Delivery | Failed]:
    with dlt_running_in(job.folder, f"the source {job.table.name}"):
        from partita.sources.dlt.resources import ResourceFetch

        return fetch_function(job, ResourceFetch)
