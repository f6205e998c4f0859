import string
from dataclasses import replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial
from itertools import product
from uuid import UUID

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partita.pipeline.settings import SourceSettings
from partita.sources.casting.columns import Caster, cast_carefully
from partita.sources.casting.notation import Notation
from tests.files.feed import Refused

ID = "0b7e1d0a-58f2-4f0c-9d37-6d2a4c1e8b55"


def one_value(feed, type_, text, **settings):
    feed.zone = "Europe/Berlin"
    field = text.replace('"', '""')
    return feed.rows("a.csv", f'id,x\n1,"{field}"\n', {"x": type_}, **settings)[0][0]


@pytest.mark.parametrize(
    ("type_", "text", "value"),
    [
        ("int", "+3.00", 3),
        ("int", "-2147483648", -(2**31)),
        ("int", "  ", None),
        ("bigint", "9007199254740993.0", 9007199254740993),
        ("ubigint", "18446744073709551615", 2**64 - 1),
        ("hugeint", "1" + "0" * 30, 10**30),
        ("decimal(6,2)", "1.2300", Decimal("1.23")),
        ("decimal(6,2)", "1,234.50", Decimal("1234.5")),
        ("decimal(6,2)", "\u22125e-2", Decimal("-0.05")),
        ("decimal(38,10)", "9" * 28 + ".0123456789", Decimal("9" * 28 + ".0123456789")),
        ("double", "0.1", 0.1),
        ("double", "-inf", float("-inf")),
        ("float", "0.5", 0.5),
        ("boolean", "Yes", True),
        ("boolean", "0", False),
        ("date", "2025/5/1", date(2025, 5, 1)),
        ("date", "1 May 2025", date(2025, 5, 1)),
        ("date", "2025-05-01 00:00:00", date(2025, 5, 1)),
        ("date", "9999-12-31", date.max),
        ("time", "12:05 AM", time(0, 5)),
        ("timestamp", "2025-05-01T10:00:00.123456000", datetime(2025, 5, 1, 10, 0, 0, 123456)),
        ("timestamp_ns", "2025-05-01 10:00", datetime(2025, 5, 1, 10)),
        ("timestamptz", "2025-05-01 10:00:00 -03:30", datetime(2025, 5, 1, 13, 30, tzinfo=UTC)),
        ("timestamptz", "2025-05-01 10:00:00", datetime(2025, 5, 1, 8, tzinfo=UTC)),
        ("uuid", ID.upper(), UUID(ID)),
        ("json", '{"a": 1.10}', '{"a": 1.10}'),
        ("blob", "abc", b"abc"),
        ("int[]", "[1, null]", [1, None]),
        ("struct(a uuid, b date[])", f'{{"a": "{ID}", "b": ["2025-05-01"]}}', {"a": UUID(ID), "b": [date(2025, 5, 1)]}),
    ],
)
def test_a_value_that_fits_is_read_exactly(feed, type_, text, value):
    assert one_value(feed, type_, text) == value


@pytest.mark.parametrize(
    ("type_", "texts"),
    [
        ("int", ["1.5", "1e-1", "2147483648", "0x10", "1_000", "inf", "nan", "true", "1e9999", "-"]),
        ("bigint", ["9223372036854775808", "1.23457E+15"]),
        ("utinyint", ["-1", "256"]),
        ("decimal(4,2)", ["1.005", "100", "99.999", "nan", "1e0x1", str(2**128 + 1), "1.2.3", "(1)", "-1-"]),
        ("double", ["1e999", "1e-999", "0x1p3", "1_0", "9007199254740993", "1,234"]),
        ("float", ["16777217", "42.35122196", "1e39"]),
        ("boolean", ["2", "maybe"]),
        ("date", ["2025-05-01 00:00:01", "2025-02-30", "01/02/2025", "25-05-01", "45778", "2025-05-01T00:00Z"]),
        ("date", ["0000-01-01", "infinity", "2025-05-01x"]),
        ("time", ["25:00", "10:00+02"]),
        ("timestamp", ["2025-05-01 10:00:00+02", "2025-05-01 10:00:00.0000001", "2025-05-01 24:00:00"]),
        ("timestamptz", ["2025-03-30 02:30:00", "2025-10-26 02:30:00", "2025-05-01 10:00 CET"]),
        ("uuid", ["abc"]),
        ("json", ["{a}", "[1,]"]),
        ("int[]", ["[1.5]", "1"]),
        ("struct(a int)", ['{"a": 1, "b": 2}']),
    ],
)
def test_a_cast_that_would_lose_or_guess_is_refused(feed, type_, texts):
    feed.zone = "Europe/Berlin"
    content = "id|x\n" + "".join('1|"{}"\n'.format(text.replace('"', '""')) for text in texts)

    assert feed.rows("a.csv", content, {"x": type_}, bad_rows=99) == []
    assert len(feed.rejected[None]) == len(texts)


def test_under_a_decimal_comma_a_point_is_never_a_decimal_mark(feed):
    assert one_value(feed, "decimal(8,3)", "1.234,5", decimal=",") == Decimal("1234.5")
    assert one_value(feed, "decimal(8,3)", "1.234", decimal=",", thousands=".") == 1234
    with pytest.raises(Refused, match="thousands"):
        one_value(feed, "decimal(8,3)", "1.234", decimal=",")


def test_only_empty_fields_and_declared_nulls_are_null(feed):
    content = "n,t\n NA ,NA\n,\u00a0NA\n1,NULL\n2,\n"

    rows = feed.rows("a.csv", content, {"n": "int", "t": "text"}, nulls=["NA"])

    assert rows == [(None, None), (None, "\u00a0NA"), (1, "NULL"), (2, None)]


def carefully(values, type_):
    respell = Notation().plain_number if type_.is_number else str
    return cast_carefully(values, replace(type_, parse=lambda text: type_.parse(respell(text))))


shaped = partial(st.from_regex, fullmatch=True, alphabet=string.printable)
NUMBERS = shaped(r"[ +-]?[0-9]{0,41}([.,][0-9]{0,12})?([eEx][+-]?[0-9]{1,3})? ?") | shaped(
    r"-?[0-9]{1,20}([.,][0-9]{1,3})?"
)
MOMENTS = shaped(
    r"[0-2]0[0-9]{2}-[01][0-3]-[0-3][01]([T ][0-2][04]:[056]0(:[056]0(\.[0-9]{1,7})?)?(Z|[+-][0-2][04](:?[036]0)?)?)?"
)


@pytest.mark.parametrize(
    ("type_", "texts"),
    [(type_, NUMBERS) for type_ in ("TINYINT", "BIGINT", "UBIGINT", "DECIMAL(12,2)", "DECIMAL(38,10)", "DOUBLE")]
    + [(type_, MOMENTS) for type_ in ("DATE", "TIMESTAMP", "TIMESTAMPTZ")],
    ids=lambda value: value if isinstance(value, str) else "",
)
@settings(max_examples=60)
@given(data=st.data(), decimal=st.sampled_from(".,"))
def test_arrows_quick_cast_agrees_with_the_careful_one(type_, texts, data, decimal):
    caster = Caster(type_, SourceSettings(columns={}, decimal=decimal), "Europe/Berlin")
    drawn = data.draw(st.lists(texts | st.none(), min_size=3, max_size=6))

    for values in (pa.array(each, pa.string()) for each in (drawn, *([text] for text in drawn))):
        quick, careful = caster.cast(values), carefully(values, caster.type)
        assert quick.values == careful.values
        assert quick.unfit.keys() == careful.unfit.keys()


@pytest.mark.parametrize("type_", ["TINYINT", "UBIGINT", "DECIMAL(3,1)", "DECIMAL(2,2)", "DECIMAL(38,35)", "DOUBLE"])
def test_every_short_text_that_passes_the_screen_is_cast_as_the_careful_way_casts_it(type_):
    caster = Caster(type_, SourceSettings(columns={}), "UTC")
    short = ("".join(letters) for length in range(5) for letters in product("09-.", repeat=length))
    long = (digit * length + end for digit in "19" for length in range(14, 42) for end in ("", ".0"))

    for text in (*short, *long):
        values = pa.array(["a neighbour that is sliced away", text])[1:]
        quick, careful = caster.cast(values), carefully(values, caster.type)
        assert (quick.values, quick.unfit.keys()) == (careful.values, careful.unfit.keys()), text


@pytest.mark.parametrize(("type_", "bits"), [("int", 32), ("bigint", 64)])
def test_the_widest_steps_between_neighbours_survive_the_files_encoding(feed, type_, bits):
    values = [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, None, 0, -(2 ** (bits - 1)), -1, 2 ** (bits - 1) - 1] * 100
    content = "id,x\n" + "".join(f"1,{'' if value is None else value}\n" for value in values)

    assert feed.rows("a.csv", content, {"x": type_}) == [(value,) for value in values]


@pytest.mark.parametrize(
    ("date_format", "text"),
    [
        ("%Y-%m-%dT%H:%M:%SZ", "2025-05-01T20:00:00Z"),
        ("%d/%m/%Y %H:%M %Z", "01/05/2025 20:00 UTC"),
        ("%d %b %Y %H:%M:%S GMT", "01 May 2025 20:00:00 GMT"),
        ("%d/%m/%Y %H:%M+01:00", "01/05/2025 21:00+01:00"),
        ("%d/%m/%Y %H:%M GMT-4", "01/05/2025 16:00 GMT-4"),
        ("%d/%m/%Y %H:%M GMT%z", "01/05/2025 21:00 GMT+0100"),
        ("%d/%m/%Y %H:%M CEST", "01/05/2025 22:00 CEST"),
        ("%d/%m/%Y %H:%M %p", "01/05/2025 10:00 PM"),
        ("%d/%m/%Y %H:%M %p", "01/05/2025 22:00 PM"),
        ("%d/%m/%Y %I:%M %p", "01/05/2025 10:00 PM"),
        ("%d/%m/%YT%H:%M", "01/05/2025T22:00"),
    ],
)
def test_a_date_format_heeds_its_zone_and_its_half_of_the_day(feed, date_format, text):
    assert one_value(feed, "timestamptz", text, date_format=date_format) == datetime(2025, 5, 1, 20, tzinfo=UTC)


@pytest.mark.parametrize(
    ("date_format", "text"),
    [("%d%m%Y %H%M", "5012025 930"), ("%d.%m.%Y %H%M%S.%f", "5.1.2025 93000.5"), ("%Y-%U-%w %H%M", "2025-01-0 0930")],
)
def test_digits_that_run_together_are_read_where_a_lost_zero_changes_nothing(feed, date_format, text):
    value = one_value(feed, "timestamp", text, date_format=date_format)

    assert value.replace(microsecond=0) == datetime(2025, 1, 5, 9, 30)


def test_a_timestamp_keeps_the_time_as_written_beside_a_zone_that_the_format_spells(feed):
    value = one_value(feed, "timestamp", "2025-05-01T20:00Z", date_format="%Y-%m-%dT%H:%MZ")

    assert value == datetime(2025, 5, 1, 20)


@pytest.mark.parametrize(
    ("date_format", "text", "cause"),
    [
        ("%d/%m/%Y %H:%M EST", "01/05/2025 10:00 EST", "is in EST"),
        ("%d/%m/%Y %H:%M %p", "01/05/2025 22:00 AM", "contradicts"),
        ("%d/%m/%Y %I:%M", "01/05/2025 12:30", "no AM or PM"),
        ("%d/%M/%Y", "01/05/2025", "no month"),
        ("%d/%m", "01/05", "no year"),
        ("%Y-%M", "2025-05", "minute but no hour"),
        ("%Y-W%W", "2025-W18", "no day of the week"),
        ("%d%m%Y", "1052025", "leading zero"),
        ("%m%d%Y", "1052025", "leading zero"),
        ("%Y%m%d %H%M", "20250501 130", "leading zero"),
        ("%Y%m%d %H%M", "20250501 30", "leading zero"),
    ],
)
def test_a_date_format_that_would_guess_is_refused(feed, date_format, text, cause):
    with pytest.raises(Refused, match=cause):
        one_value(feed, "timestamptz", text, date_format=date_format)


@pytest.mark.parametrize("type_", ["int", "decimal(9,2)", "double"])
def test_a_point_that_may_mark_thousands_is_refused_until_a_setting_says(feed, type_):
    file = "a.csv", "x\n250\n12.000\n", {"x": type_}

    with pytest.raises(Refused, match=r"(?s)a.csv:3: .*`thousands"):
        feed.rows(*file)
    assert feed.rows(*file, thousands=".", decimal=",") == [(250,), (12000,)]
    assert feed.rows(*file, thousands=",") == [(250,), (12,)]


@pytest.mark.parametrize(
    ("name", "content", "type_", "other"),
    [
        ("a.csv", "x\n12.000\n1250.000\n", "int", 1250),
        ("a.csv", "x\n12.000\n0.000\n", "int", 0),
        ("a.csv", "x\n12.000\n250.000\n", "decimal(9,2)", 250),
        ("a.csv", "x\n12.000\n250\n", "decimal(9,3)", 250),
        ("a.json", '[{"x": 12.000}, {"x": 250}]', "int", 250),
    ],
)
def test_a_point_that_is_plainly_decimal_needs_no_setting(feed, name, content, type_, other):
    assert feed.rows(name, content, {"x": type_}) == [(12,), (other,)]
