from datetime import date

from sqlmesh import macro


@macro()
def order_files(evaluator):
    """The files of the interval being built. While planning, SQLMesh asks for 1970."""
    earliest = date(2025, 1, 1).toordinal()
    first, last = (max(earliest, evaluator.locals[name].toordinal()) for name in ("start_date", "end_date"))
    return repr([f"{evaluator.var('data')}/orders/{date.fromordinal(n)}.csv" for n in range(first, last + 1)])
