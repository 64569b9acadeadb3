import json
from datetime import date
from decimal import Decimal

import pytest

from stategate import Answer, DefinitionError, Fact, Graph, InputError, Money, State, every
from stategate.batch.inputs import Inputs
from stategate.batch.outline import outline
from stategate.batch.statistics import mcnemar, nines, wilson
from stategate.graph.faults import rules_of


class Claim(Fact):
    claim_id: str
    amount: Money
    items: int = 1
    rate: Decimal | None = None
    urgent: bool = False
    due: date | None = None
    tags: tuple[str, ...] = ()


def read(content, name="claims.csv", **defaults):
    return Inputs(Claim, defaults).read(
        content.encode() if isinstance(content, str) else content, name
    )


CLEAN = "claim_id,amount,items,urgent\n007,1234.50,2,true\nZoë,3.00,,false\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        "Claims of May\n\nClaim ID;Amount;Items;URGENT\n007;1.234,50;2;TRUE\n;;;\nZoë;3;;no\n",
        '\ufeff{"claim_id": "007", "amount": 1234.50, "items": 2, "urgent": true}\r\n\r\n'
        '{"claim_id": "Zoë", "amount": "3.00", "urgent": false}',
    ],
)
def test_files_as_people_save_them_give_the_same_inputs(content):
    assert [json.loads(item.input) for item in read(content)] == [
        {"claim_id": "007", "amount": "1234.50", "items": 2, "urgent": True},
        {"claim_id": "Zoë", "amount": "3.00", "urgent": False},
    ]


def test_cells_take_the_types_of_their_fields_and_defaults_fill_the_gaps():
    (item,) = read('claim_id;rate;due;tags\nA;0,1250;2025-03-01;["x"]\n', amount="5")
    assert json.loads(item.input) == {
        "claim_id": "A", "amount": "5.00", "rate": "0.1250", "due": "2025-03-01", "tags": ["x"],
    }  # fmt: skip


@pytest.mark.parametrize(
    "label", ["Subtotal", "Sub-total:", "North Total", "Total EUR", "Zwischensumme", "小计", ""]
)
def test_a_row_of_totals_is_named_and_not_run(label):
    table = read(f"claim_id,amount\nA,1\nB,2\n{label},3\nTotal Care,5\nC,2\n{label},7\nD,7\n")
    assert [item.line for item in table if item.input is None] == [4, 7]
    assert "row of totals" in table[2].problem


@pytest.mark.parametrize("rows", ["A,$10.00,\nB,¥1000.00,", "A,10,USD\nB,1000,JPY"])
def test_mixed_currencies_are_refused(rows):
    with pytest.raises(InputError, match=r"currencies in .* line 2 has .* line 3 has"):
        read(f"claim_id,amount,currency\n{rows}")


def test_a_bad_row_keeps_its_line_and_stops_nothing():
    table = read('claim_id,amount,items\nA,ten,1\nB,1\n\nC,1,1.5\n"D,1,1\nE,1,1\nTotal,4,4')
    assert [(item.line, item.input is None) for item in table] == [
        (2, True), (3, True), (5, True), (6, True), (7, False), (8, True),
    ]  # fmt: skip
    assert "amount: 'ten' is not a number" in table[0].problem
    lines = read('Claims\n{"claim_id": "A"}\n[1]\n{"claim_id": "B", "amount": 1}', "claims.jsonl")
    assert [(item.line, item.problem) for item in lines] == [
        (1, "it is not valid JSON"),
        (2, "amount: Field required"),
        (3, "it is not a JSON object"),
        (4, None),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("id,amount\nA,1\n", "claim_id"), ('[{"claim_id": "A"}]', "JSON Lines"), ("", "no rows")],
)
def test_a_file_that_cannot_be_read_is_refused_whole(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_count_needs_an_input_that_is_valid():
    with pytest.raises(InputError, match="claim_id: Field required"):
        Inputs(Claim).counted(3)
    with pytest.raises(InputError, match="no field 'colour'"):
        Inputs(Claim, {"colour": "red"})


def test_every_refuses_to_check_nothing():
    assert every([True, True])
    assert not every(n > 1 for n in (1, 2))
    with pytest.raises(ValueError, match="nothing to check"):
        every([])
    with pytest.raises(TypeError):
        every([[False]])


class Say(Answer):
    text: str


def ignores_its_call(call: Say) -> bool:
    return True


def test_a_guard_that_reads_nothing_is_refused():
    class Trusting(Graph):
        ASK = State(initial=True)
        DONE = State(final=True)
        say = ASK.to(DONE, call=Say, when=ignores_its_call)

    with pytest.raises(DefinitionError, match="ignores_its_call reads no call and no fact"):
        outline(rules_of(Trusting))


def test_the_statistics_match_values_worked_out_by_hand():
    assert wilson(90, 100) == pytest.approx((0.8256, 0.9448), abs=1e-4)
    assert wilson(10, 10) == pytest.approx((10 / (10 + 1.96**2), 1), abs=1e-4)
    assert wilson(0, 10)[0] == 0
    assert nines(0.999) == pytest.approx(3)
    assert nines(1) is None
    assert mcnemar(1, 9) == mcnemar(9, 1) == pytest.approx(2 * 11 / 1024)
    assert mcnemar(0, 0) == mcnemar(4, 4) == 1
    assert mcnemar(4000, 6000) < 1e-80
