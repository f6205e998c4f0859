"""The warehouse's tables, worked out in plain Python. Each is a mapping from day, or None, to sorted rows."""

from collections import defaultdict
from datetime import date, timedelta

from partita.core.period import Period
from tests.history.warehouse import DAYS

OPEN = date(9999, 12, 31)
MODELS = (
    "lines",
    "rolling",
    "balance",
    "latest",
    "by_day",
    "history",
    "facts",
    "doubled",
    "total",
    "charged",
    "summary",
)


def sources(warehouse):
    payments = defaultdict(list)
    for id_, day in sorted(warehouse.payments.items()):
        payments[day].append((id_,))
    orders = {day: sorted(amounts.items()) for day, amounts in warehouse.files.items()}
    clicks, prices = ({key: [(value,)] for key, value in each.items()} for each in (warehouse.clicks, warehouse.prices))
    rates = {None: [(warehouse.rate,)]}
    return {"orders": orders, "rates": rates, "payments": dict(payments), "clicks": clicks, "prices": prices}


def from_scratch(warehouse):
    tables = sources(warehouse)
    for name in MODELS:
        tables[name] = model(name, tables, warehouse)
    return tables


def model(name, tables, code):
    """What today's code gives over these inputs."""
    lines = dict(sorted(tables.get("lines", {}).items()))
    latest = {id_: amount for rows in lines.values() for id_, amount in rows}
    match name:
        case "lines":
            return {
                day: [(id_, amount * rate) for id_, amount in rows if id_ != code.ignored_id]
                for day, rows in tables["orders"].items()
                for (rate,) in tables["rates"].get(None, ())
            }
        case "rolling":
            sums = {day: sum_of(rows) for day, rows in lines.items()}
            return {day: [(amount + sums.get(day - timedelta(1), 0),)] for day, amount in sums.items()}
        case "balance":
            return {day: [(sum(sum_of(lines[each]) - code.fee for each in lines if each <= day),)] for day in lines}
        case "latest":
            return {None: sorted(latest.items())} if lines else {}
        case "by_day":
            return {DAYS[0] + timedelta(id_): [(id_, amount)] for id_, amount in latest.items()}
        case "history":
            return {None: versions(lines)} if lines else {}
        case "facts":
            return {day: [as_of(day, lines)] for day in tables["orders"]}
        case "doubled":
            return {day: [(id_, amount * 2) for id_, amount in rows] for day, rows in tables["by_day"].items()}
        case "total":
            rolling = [row for rows in tables["rolling"].values() for row in rows]
            return {None: [(sum_of(rolling) + code.bonus,)]} if rolling else {}
        case "charged":
            clicks = {DAYS[1]: sum(map(sum_of, tables["clicks"].values()))}
            prices = {month.first_day.month: rows[0][0] for month, rows in tables["prices"].items()}
            return {day: [((clicks.get(day, 0) + 1) * prices[day.month],)] for day in DAYS if day.month in prices}
        case "summary":
            sums = defaultdict(int)
            for day, rows in lines.items():
                sums[Period.parse(day.strftime("%G-W%V" if code.every == "week" else "%Y-%m"))] += sum_of(rows)
            return {key: [(amount,)] for key, amount in sums.items()}


def sum_of(rows):
    return sum(row[-1] for row in rows)


def versions(lines):
    found = []
    for day, rows in lines.items():
        today = dict(rows)
        found = [(*each[:3], day) if each[3] == OPEN and today.get(each[0]) != each[1] else each for each in found]
        live = {id_ for id_, _, _, valid_to in found if valid_to == OPEN}
        found += [(id_, amount, day, OPEN) for id_, amount in rows if id_ not in live]
    return sorted(found)


def as_of(day, lines):
    earlier = {each: rows for each, rows in lines.items() if each <= day}
    return len(versions(earlier)), sum({id_: amount for rows in earlier.values() for id_, amount in rows}.values())
