"""A sensitive value is masked also where it was written another way."""

import pytest

from stategate.masking import Mask, masked

CARD = "4111222233334444"
RESPELT = [
    *(("2500.00", x) for x in ("2500", "2,500", "2,500.00", "2.500,00", "2 500,00", "250000")),
    *(("-1234567.50", x) for x in ("1'234'567.50", "12,34,567.50", "1234567.5", "123456750")),
    *(("250075", x) for x in ("2,500.75", "2500,75", "250,075")),
    *((CARD, x) for x in ("4111 2222 3333 4444", "4111-2222\n3333 - 4444", ", ".join(CARD))),
    ("4111 2222 3333 4444", CARD),
    ("4821", "4 8 2 1"),
    ("4821", "\u0664\u0668\u0662\u0661"),
    ("415-555-0132", "415) 555.0132"),
    ("DE44500105175407324931", "de44 5001 0517 5407 3249 31"),
    ("Ada Lovelace", "ADA  LOVELACE"),
]


@pytest.mark.parametrize(("secret", "written"), RESPELT)
def test_it_is_masked_whole_and_while_it_arrives(secret, written):
    mask, text = Mask([secret]), f"It is {written}, yes."
    assert mask(text) == "It is •••, yes."
    drafts = [mask.so_far(text[:end]) for end in range(len(text) + 1)]
    assert all(mask(text).startswith(draft) for draft in drafts)
    assert drafts == sorted(drafts)
    assert drafts[-1] == mask(text)


def test_so_is_a_number_in_a_row():
    row = {"cents": 250000, "units": 2500.0, "card": int(CARD), "other": 250001}
    shown = masked(row, ["2500.00", "4111 2222 3333 4444"])
    assert shown == {"cents": "•••", "units": "•••", "card": "•••", "other": 250001}


@pytest.mark.parametrize(
    ("secret", "text"),
    [
        ("2500.00", "12,500.00, 2,500.75, 25.00 and 2500000"),
        ("1231", "2026-12-31"),
        ("12.00", "12 of 2026-12-31"),
        ("0.00", "0 and 000"),
        ("mall", "Mall, m all"),
    ],
)
def test_other_values_stay(secret, text):
    assert masked(text, [secret]) == text
