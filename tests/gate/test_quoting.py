# ruff: noqa: RUF001

import re
from decimal import Decimal

import pytest

from stategate.gate.quoting import says

AMOUNTS = {
    "1500": [
        *(f"Envoyez 1{gap}500 €" for gap in " \u00a0\u202f\u2009'’"),
        *("1.500,00 EUR", "1,500.00", "$1,500", "(US$1,500)", "1,500円", "CHF 1'500.–", "EUR1500"),
        *(
            "１５００円です",
            "请转1500元。",
            "金额：1500，谢谢",
            "١٬٥٠٠ ريال",
            "१५०० रुपये",
            "1500원을",
        ),
        *("Rs.1,500/-", "1500zł", "โอน1500บาท", "\u200f1500\u200f", "**1500**", "amount:1500"),
    ],
    "49.90": ["49,90 €", "€49.90.", "49,9€", "R$ 49,90", "٤٩٫٩٠", "４９．９０", "O-7/X 49.90"],
    "20": [
        "20€",
        "20 euros",
        "20eur",
        "20,- Kč",
        "20 miles",
        "#20",
        "20 books",
        "Pay Miller 20",
        "改成20元",
        "$20 $20",
    ],
    "150000": ["₹1,50,000", "150 000", "150.000,00"],
    "1234567.89": ["12,34,567.89", "1.234.567,89", "1 234 567,89", "1'234'567.89"],
    "0.125": ["0.125", "0,125"],
    "-5": ["-5", "−5 €", "-$5", "$-5", "-EUR 5"],
    None: [
        *("1.500", "1,500", "1.500 €", "R$1,500", "1,0000", "100，200", "1,50,0", "1.2.3", ".5"),
        *("5k", "5 k€", "5M", "$5 million", "5 Mio.", "5 millones", "5 mil", "5 lakh", "5 тыс."),
        *(
            "5万",
            "5 万",
            "3万5千",
            "1万5000",
            "5만원",
            "5多万",
            "5块5",
            "5 ألف",
            "5 हज़ार",
            "5 triệu",
        ),
        *("2 million 500", "20€50", "20 € 50", "50 cents", "5%", "5 %", "5 ½", "10²", "1e5"),
        *(
            "T-5",
            "5-10",
            "12:30",
            "１２：３０",
            "5/6",
            "2030-01-05",
            "06 12 34 56",
            "AB12",
            "5@a.com",
        ),
    ],
}


@pytest.mark.parametrize(("value", "words"), [(v, w) for v in AMOUNTS for w in AMOUNTS[v]])
def test_an_amount_counts_whole_and_in_one_reading(value, words):
    runs = re.findall(r"\d+", words)
    parts = {Decimal(each) for each in (*runs, "".join(runs), ".".join(runs[-2:]))}
    wanted = {Decimal(value)} if value else set()
    assert {each for each in parts | wanted if says(words, each)} == wanted


def test_numbers_in_a_sentence_stay_apart():
    words = "Refund O-1001 50 dollars, then 5, 6 and 7.\n800"
    assert all(says(words, each) for each in ("O-1001", 50, 5, 6, 7, 800))
    assert not says(words, 1001)


@pytest.mark.parametrize(
    "words",
    [
        *(
            "请发给bob@a.com谢谢",
            "邮箱：bob@a.com。",
            "「bob@a.com」に",
            "ｂｏｂ＠ａ．ｃｏｍへ",
            "bob@a.com으로",
        ),
        *("Bob <bob@a.com>", "«\u00a0bob@a.com\u00a0»", "to:bob@a.com,eve@a.com", "'bob@a.com'."),
    ],
)
def test_an_address_counts_in_any_sentence(words):
    assert says(words, "bob@a.com")
    assert not any(says(words, each) for each in ("bob", "ob@a.com", "a.com", "bob@a", "bob@a.co"))


@pytest.mark.parametrize(
    ("words", "part"),
    [
        *((f"jim{mark}bob@a.com", "bob@a.com") for mark in "'.+-_#$*é\u200b"),
        *((f"bob@a.com{more}", "bob@a.com") for more in (".au", ".中国", "。cn", "-x.org", "ｘ")),
        ("转给张三丰", "张三"),
        ("1 500 €", "500"),
        ("5万", "5"),
        ("DE89 3704 0044 0532", "DE89 3704"),
        ("bob@a.com", "ｂｏｂ@a.com"),
    ],
)
def test_a_part_of_a_text_never_counts(words, part):
    assert not says(words, part)
