"""How a command hears of its run's progress."""


class Observer:
    """This one ignores what it is told."""

    def waiting(self, holder: str) -> None:
        """Another writer holds the pipeline's lock."""

    def progress(self, step: str, done: int, total: int) -> None:
        """`done` of `total` partitions have been through a step, such as `transform daily_sales`."""
