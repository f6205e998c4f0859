"""The message says what such a line is, and not only where reading it stopped."""

import pytest

from tests.files.contents import workbook
from tests.files.feed import Refused


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "n,price\nkg,$\n1,2\n", '2: this looks like a row of units: "kg,\\$"'),
        ("a.csv", "n,price\nNA,NA\n1,2\n", '2: n is "NA"'),
        ("a.jsonl", '// sales\n{"n": 1, "price": 2}\n', "1: .* a comment"),
        ("a.jsonl", '{"n": 1, "price": 2, }\n', "1: .*comma"),
    ],
)
def test_the_message_names_the_cause(feed, name, content, cause):
    with pytest.raises(Refused, match=cause):
        feed.rows(name, content, {"n": "int", "price": "double"})


SALES = {"name": "text", "amount": "int"}


@pytest.mark.parametrize("end", ["EOF,\n", "EOF", "<EOF>,\r\n", "\x1a", "EOF,\n\x1a"])
def test_a_mark_of_the_end_is_no_row(feed, end):
    assert feed.rows("a.csv", f"name,amount\na,\nb,2\n{end}", SALES) == [("a", None), ("b", 2)]


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "name\na"), ("a.json", '[{"name": "a"}]'), ("a.jsonl", '{"name": "a"}\n')]
)
def test_ctrl_z_is_no_part_of_the_last_value(feed, name, text):
    assert feed.rows(name, text + "\x1a", {"name": "text"}) == [("a",)]


@pytest.mark.parametrize(
    "text",
    [
        "name,city\nAnn,York\n\nName,Team\nAnn,Sales\n",
        "name,city\nAnn,York\n,\nTeams,\nName,Team\nAnn,Sales\n",
        "name,units,cost\na,1,2\n\nRegion,2024,2025\nNorth,7,3\n",
        "name,amount\na,104\nb,27\n\nTargets,2025\na,200\nb,50\n",
        "name,city\nAnn,York\nBo,Hull\n\nProduct,Supplier\nTea,Acme\n",
        "name,city\nAnn,York\nBo,Hull\n\nStores,\nStore name,Area manager\nLeeds,Cy\n",
        "name,mail\nAnn,a@x.org\nBo,b@x.org\n\nVessel,Harbour\nMary,Hull\nRose,Bath\n",
        "sku,label\nA-1,Tea\nB-2,Jam\n\nCode,Stands for\nX1,Gone\n",
        "name,city,team\nAnn,York,Red\nBo,Hull,Blue\n\nDepartment,Led by,\nSales,Cy,\n",
        "first_name,city\nAnn,York\nBo,Hull\n\nship_class,home_port\nFerry,Dover\n",
        "name,city\nAnn,York\nBo,Hull\nName,Department\nAnn,Sales\n",
    ],
)
def test_a_second_table_under_the_first_fails_the_file(feed, text):
    columns = dict.fromkeys(text.partition("\n")[0].split(","), "text")

    with pytest.raises(Refused, match="another table seems to start here"):
        feed.rows("a.csv", text, columns, bad_rows=1)
    with pytest.raises(Refused, match="another table seems to start here"):
        feed.rows(
            "a.xlsx", workbook(*([cell or None for cell in line.split(",")] for line in text.splitlines())), columns
        )
    assert feed.rows("a.csv", text, columns, allow_totals=True)


@pytest.mark.parametrize(
    "text",
    [
        "name,city\nAnn,York\n\nBo,Hull\nCy,Bath\n",
        "name,amount\na,104\nb,27\n\nRent,2025\nc,200\n",
        "name,from,to\na,2019,2021\n\nb,2024,2025\nc,2020,2022\n",
        "name,kind,phone\nAnn,web,\n\nBo,phone,\nCy,web,\n",
        "name,phone\nAnn,0123\nBo,0456\n\nCy,unknown\nDi,0789\n",
        "name,phone\nAnn,0123\nBo,0456\n\nCy,unknown\nDi,unknown\n",
        "team,role\nSales,Clerk\nSales,Rep\n\nProduct,Manager\nProduct,Designer\n",
        "team,role\nSales,Clerk\nLegal,Rep\nProduct,Manager\nIT,Designer\n",
        "field,label\ncity,Town\nphone,Telephone\n\nproduct,Item\nsize,Fit\n",
        "name,city\nAnn,York\nBo,Hull\n\nIBM,NYC\nCy,Bath\n",
        "name,role,phone\nAnn,Clerk,012\nBo,Rep,034\n\nCy,Manager,\nDi,Clerk,\n",
        "name,size\nShoe,42\nBoot,44\n\nShirt,S\nCoat,M\nHat,L\n",
        "name,title,department\nAnn,Engineer,IT\nBo,Analyst,IT\n\nCy,Office Manager,Head Office\nDi,Cook,Canteen\n",
        "name,title,email\nAnn,Engineer,a@x.org\nBo,Analyst,b@x.org\n\nCy,Project Manager,\nDi,Tester,\n",
        "name,role,site\nAnn,Clerk,Leeds\nBo,Rep,York\n\nCy,Manager,Warehouse\nDi,Packer,Depot\n",
        "name,address\nAnn,12 High St\nBo,4 Mill Lane\n\nCy,Rose Cottage\nDi,The Old Forge\nEd,Manor Farm\n",
        "brand,model\nApple,iPhone 15\nApple,iPhone 16\n\nGoogle,Pixel Fold\nGoogle,Pixel Tablet\nGoogle,Nest Hub\n",
        "category,product\nDrinks,Cola 330ml\nDrinks,Water 500ml\n\nFruit,Apple\nFruit,Pear\nFruit,Plum\n",
        "status,meaning\nopen,Not begun\ndone,Finished\n\non_hold,Waiting for customer\nclosed,Over\n",
        "home,away\nLeeds,Hull\nBath,York\n\nStoke City,Luton Town\nDerby,Bury\n",
    ],
)
def test_groups_between_blank_lines_are_one_table(feed, text):
    columns = dict.fromkeys(text.partition("\n")[0].split(","), "text")

    assert len(feed.rows("a.csv", text, columns)) == len(list(filter(None, text.splitlines()))) - 1


@pytest.mark.parametrize(
    "note",
    [
        "(3 rows)",
        "\n500 rows selected.",
        "Total rows: 50",
        "# Total rows: 50",
        "\nNote: exports are limited to the first 2 rows",
        "\nNote: results truncated to 2 rows",
        "\nExported data exceeded the allowed volume. Some data may have been omitted.",
        "\nNote: only the first 2 of 5000 rows are shown",
        "\nSource: ERP\nNote: this export was truncated",
        "\n(250 row(s) affected)",
        "\n250 rows in set (0.01 sec)",
        "\nNote: the rows in this file are truncated",
        "\nNote: the export was truncated when it reached its limit",
        "\nNote: output is truncated at 2 rows",
        "\nNote: output truncated after 30 seconds",
        "\n# Output truncated: yes",
    ],
)
def test_a_note_that_rows_are_missing_fails_the_file(feed, note):
    with pytest.raises(Refused, match="lacks some of its rows"):
        feed.rows("a.csv", f"name,amount\na,1\nb,2\n{note}\n", SALES)


@pytest.mark.parametrize(
    "note",
    [
        "(2 rows)",
        ",\n(3 rows)",
        "Total rows: 4",
        "\nNote: names are truncated",
        "\nNote: results truncated to 2 places",
        "\nNote: results are truncated to two decimal places",
        "\nNote: results are truncated rather than rounded",
        "\nNote: exports are limited to the first 10000 rows",
        "\nNote: if the export is truncated then narrow the dates",
        "\n(2 row(s) affected)",
        "\n2 rows in set (0.01 sec)",
        "\nNote: results are truncated at two decimal places.",
        "\nNote: results truncated after 2 decimals",
        "\nNote: descriptions in this file are truncated",
        "\nNote: the report is truncated if it has over 5000 rows",
        "\nNote: output is truncated at 10000 rows",
        "\nNote: showing the first 2 of 2 rows",
        "\n# Output truncated: no",
    ],
)
def test_a_note_on_a_whole_file_is_passed_over(feed, note):
    assert feed.rows("a.csv", f"name,amount\na,1\nb,2\n{note}\n", SALES) == [("a", 1), ("b", 2)]


def test_sums_that_are_carried_between_pages_are_no_rows(feed):
    turn = "Carried forward,{0}\nBrought forward,{0}\n".format
    pages = f"a,101\nb,22\n{turn(123)}c,5\nd,9\n{turn(137)}e,4\n"

    assert [name for name, _ in feed.rows("a.csv", f"name,amount\n{pages}", SALES, bad_rows=4)] == list("abcde")


def test_an_opening_balance_is_a_row(feed):
    assert len(feed.rows("a.csv", "name,amount\nBalance brought forward,500\na,101\nb,22\n", SALES)) == 3


PARTS = {"id": "int", "name": "text", "amount": "int"}


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("rows", ['1,"Big pipe,10\n2,nut,5\n3,pipe 7",20\n', '1,nut,5\n2,",6\n3,",7\n'])
def test_stray_quotes_do_not_swallow_rows(feed, rows, separator):
    with pytest.raises(Refused, match="each of its lines is a whole row"):
        feed.rows("a.csv", f"id,name,amount\n{rows}".replace(",", separator), PARTS)


def test_an_address_over_two_lines_is_one_value(feed):
    rows = feed.rows("a.csv", 'id,name,amount\n1,"Flat 2, 14\nLeeds, UK",10\n', PARTS)

    assert rows == [(1, "Flat 2, 14\nLeeds, UK", 10)]
