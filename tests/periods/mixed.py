"""A pipeline of days, their hours and their months, in Rome over the autumn change of the clocks."""

from datetime import UTC, datetime

DAYS = ["2025-10-25", "2025-10-26", "2025-10-27", "2025-10-28", "2025-10-29", "2025-10-30", "2025-10-31", "2025-11-01"]
SUMMER, WINTER = "2025-10-26T02+02:00", "2025-10-26T02+01:00"


def deliver(project, day, *amounts):
    rows = "".join(f"{day}-{place},{amount}\n" for place, amount in enumerate(amounts))
    project.write(f"orders/{day}.csv", f"id,amount\n{rows}")


def mixed(project, models, days=DAYS, absent=(), **source):
    """`models` has each one's settings. They pass the orders on as they are."""
    orders = {"path": "orders/{date}.csv", "columns": {"id": "text", "amount": "int"}, **source}
    settings = {name: {"kind": "partitioned", **each} for name, each in models.items()}
    project.configure(timezone="Europe/Rome", start=days[0], sources={"orders": orders}, models=settings)
    for name in models:
        project.write(f"models/{name}.sql", "select id, amount from orders")
    for day in days:
        if day not in absent:
            deliver(project, day, 10)
    project.now = datetime.fromisoformat(days[-1]).replace(hour=23, minute=30, tzinfo=UTC)
    return project
