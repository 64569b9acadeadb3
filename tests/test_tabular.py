from decimal import Decimal

import pytest

from stategate.errors import InputError
from stategate.tabular import find_decimal_mark, read_number, read_rows

CLEAN = "ticket_id,note\nT-1,Café €5\nT-2,late\n"
SAVED = {
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    **{repr(end): CLEAN.replace("\n", end).encode() for end in ("\r\n", "\r", "\n\n,\n", ",,\n")},
    **{repr(mark): CLEAN.replace(",", mark).encode() for mark in (";", "\t", "|", " , ")},
    "decomposed": CLEAN.replace("é", "e\u0301").encode(),
    "hint": b"sep=:\n" + CLEAN.replace(",", ":").encode(),
    "headings": CLEAN.replace("ticket_id,note", " Ticket ID ,NOTE").encode(),
    "title": f"Open tickets\n\n{CLEAN}".encode(),
    "padded title": f"Open tickets,\n{CLEAN}".encode(),
    "title with commas": f"Tickets, open, May\n{CLEAN.replace(',', ';')}".encode(),
    "joined files": CLEAN.replace("T-2", "ticket_id,note\nT-2").encode(),
}


@pytest.mark.parametrize("required", [(), ("ticket_id",)])
@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(form, required):
    assert [row.values for row in read_rows(SAVED[form], *required)] == [
        {"ticket_id": "T-1", "note": "Café €5"},
        {"ticket_id": "T-2", "note": "late"},
    ]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["Иван Петров", "Ольга"]),
        ("cp1250", ["Łukasz Żółć", "Małgorzata"]),
        ("cp1250", ["Dvořák", "Přemysl Šťastný"]),
        ("cp1252", ["Søren", "Jürgen Weiß"]),
        ("cp1253", ["Γιώργος", "Ελένη"]),
        ("cp932", ["田中さん", "佐藤"]),
    ],
)
def test_a_file_in_a_code_page_is_read(encoding, names):
    content = "".join(f"{each};1\r\n" for each in ["name", *names]).encode(encoding)
    assert [row.values["name"] for row in read_rows(content, "name")] == names


def test_a_bad_row_is_reported_with_its_line_and_the_read_goes_on():
    content = b'Title\nid,note\n1,"two\nlines"\n2,a,b\n3\n4,"open\n5,\0\n6,fine\n' + b"\n" * 200
    rows = list(read_rows(content, "id"))
    assert [row.line for row in rows if row.problem] == [5, 6, 7, 8]
    assert [(row.line, row.values["note"]) for row in rows if not row.problem] == [
        (3, "two\nlines"),
        (9, "fine"),
    ]


@pytest.mark.parametrize("content", [b"id,2024,2025\na,b,c\n", b"id,2024\n1,2\nx,y\n"])
def test_a_row_of_data_is_not_taken_for_the_header(content):
    assert next(read_rows(content)).line == 2


def test_a_single_column_is_not_split_by_its_values():
    rows = list(read_rows(b"Amount\n1,5\n2,5\n3\n"))
    assert [row.values for row in rows] == [{}, {}, {"amount": "3"}]


def test_a_heading_takes_the_spelling_that_was_asked_for():
    (row,) = read_rows(b"TicketId,Fee %,Due-Date\n1,2,3", "ticket_id", known=["duedate"])
    assert list(row.values) == ["ticket_id", "fee_percent", "duedate"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n\n", "no rows"),
        (b"name,note\na,b\n", "column 'id'. Line 1"),
        (b"id,ID\n1,2\n", "two columns"),
        (b"PK\x03\x04", "workbook"),
        (b"%PDF-1.4\n", "PDF"),
        ("id,name\n1,Nuñez\n".encode("cp1252"), "line 2 may read '1,Nuñez' or"),
        *(
            (f"id,name,amount\r\nT-1,{word},12.50\r\n".encode(page), "line 2 may read .* UTF-8")
            for word, page in [("Київ", "cp1251"), ("ЛУКОЙЛ", "cp1251"), ("Да", "cp1251")]
        ),
    ],
)
def test_an_unreadable_file_is_refused_at_once(content, cause):
    with pytest.raises(InputError, match=cause):
        read_rows(content, "id")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,234.50", "1234.50"),
        ("1.234,50 €", "1234.50"),
        ("\uff11\uff12\uff0e\uff15", "12.5"),
        ("1\u202f234,5", "1234.5"),
        ("1'234.5", "1234.5"),
        ("12,34,567", "1234567"),
        ("0,125", "0.125"),
        ("1234.567", "1234.567"),
        ("($12.00)", "-12"),
        ("\u2212.5", "-0.5"),
        ("5-", "-5"),
        ("1,5E+03", "1500"),
    ],
)
def test_a_number_that_shows_its_mark_is_read(text, value):
    assert read_number(text, find_decimal_mark([(1, text)])) == Decimal(value)


@pytest.mark.parametrize(
    "text", ["", ".", "NaN", "1,5", "1_000", "--1", "(1", "5%", "1e999", "1 2"]
)
def test_anything_else_is_no_number(text):
    with pytest.raises(InputError, match="not a number"):
        read_number(text, ".")


def test_the_whole_file_decides_what_a_doubtful_number_means():
    assert find_decimal_mark([(2, "1.234"), (3, "0,5"), (4, "n/a")]) == ","
    with pytest.raises(InputError, match=r"line 2: '1.234' may mean 1234 or 1.234. Write"):
        find_decimal_mark([(2, "1.234"), (3, "7")])
    with pytest.raises(InputError, match=r"line 2 has '1.5' but line 3 has '2,5'"):
        find_decimal_mark([(2, "1.5"), (3, "2,5")])
