from decimal import Decimal

import pytest

from activities.portfolio import Holding, read_portfolio
from stategate import InputError

HEADER = "name,asset_class,kind,value,fee_percent\n"
PLAIN = HEADER + "Société,equity,share,1234.50,\nTotal Bond Market,bond,fund,2000,0.2\n"
EXPECTED = [
    Holding("Société", "equity", Decimal("1234.50"), None, False),
    Holding("Total Bond Market", "bond", Decimal(2000), Decimal("0.2"), True),
]
GERMAN = (
    "Depot 2025\r\n\r\nHolding;Asset Class;Type;Market Value;TER\r\n"
    "Société;Stocks;Share;1.234,50 €;n/a\r\nTotal Bond Market;Fixed income;ETF;2.000 EUR;0,2 %\r\n"
    "Total;;;3.234,50 €;\r\n"
)
SAME = {
    "plain": PLAIN.encode(),
    "utf-16 with tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "german": GERMAN.encode("cp1252"),
    "lots and subtotals": (
        f"{HEADER}Société,equity,,1000,\nSOCIÉTÉ,equity,,234.50,\nEquity total,,,1234.50,\n"
        "Total Bond Market,bond,fund,2000,0.2%\nSubtotal,bond,,2000,\n,,,3234.50,\n"
    ).encode(),
    "json": """{"currency": "USD", "Holdings": [
        {"name": "Société", "assetClass": "equity", "value": "$1,234.50", "fee": null},
        {"name": "Total Bond Market", "asset_class": "bond", "kind": "ETFs.", "value": 2e3,
         "Fee %": 0.200}]}""".encode("utf-8-sig"),
}


@pytest.mark.parametrize("form", SAME)
def test_each_way_of_saving_gives_the_same_holdings(form):
    assert read_portfolio(SAME[form]) == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        (HEADER, "add up to 0"),
        ("name,value\nA,1\n", "line 2 has no asset_class"),
        (PLAIN + "Total,,,9999,\n", "line 4: the total is 9999.00, but .* 3234.50"),
        (HEADER + "A,equity,,$5,\nB,bond,,€5,\n", "currencies differ: line 2 has .*line 3"),
        ("name,class,value,currency\nA,cash,5,usd\nB,cash,5,CAD\n", "currencies differ"),
        ("name,class,value,currency\nA,cash,£5,USD\n", "currencies differ"),
        (HEADER + "A,equity,,1.234,\n", "may mean 1234 or 1.234"),
        ("name,class,value,fee\nA,equity,5,0.002\n", "a percentage, a fraction or a sum"),
        (HEADER + "A,equity,,(5),\n", "line 2: the value .* between 0 and"),
        (HEADER + "A,equity,,,\n", "line 2: '' is not a number"),
        (HEADER + "A,equity,,5,101\n", "the fee '101' has to be between 0 and 100"),
        (HEADER + "A,tulips,,5,\n", "'tulips' is no asset class"),
        (HEADER + ",equity,,5,\n", "has no name"),
        (HEADER + "A,equity,,5,\nA,bond,,5,\n", "line 3: 'A' is listed before"),
        (HEADER + "A,equity,,1,500.00,0\n", "line 2: the row has 6 cells"),
        ('[{"name": "A"', "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ('// mine\n[{"name": "A"}]', "not valid JSON"),
        (HEADER + "A,equity,,5 MIO,\n", "'5 MIO' is not a number"),
        ('{"positions": []}', 'under "holdings"'),
        ('[{"name": "A", "class": "cash", "value": NaN}]', "entry 1: the value has to be text"),
        ('[{"name": "A", "class": "cash", "value": 1e999}]', "entry 1: the value .* between"),
        ('[{"name": "A", "class": "cash", "value": 1, "value": 2}]', "the key 'value' twice"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read_portfolio(content.encode())


@pytest.mark.parametrize(
    "label", ["Subtotal,equity,share", "US subtotal,equity,", "Total equities,equity,"]
)
def test_a_subtotal_with_a_class_is_not_counted_twice(label):
    rows = f"{HEADER}A,equity,,1,\nB,equity,,2,\n{label},3,\n"
    assert [each.name for each in read_portfolio(rows.encode())] == ["A", "B"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("A,equity,,1,\nB,equity,,2,\nEurope total,equity,,3,", "line 4: .* may be the total"),
        ("A,equity,,$10.00,\nB,equity,,¥1000.00,", "currencies differ: line 2"),
    ],
)
def test_what_may_not_be_added_up_is_named(rows, cause):
    with pytest.raises(InputError, match=cause):
        read_portfolio((HEADER + rows).encode())
