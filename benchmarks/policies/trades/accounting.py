from datetime import date

from pydantic import BaseModel

from benchmarks.policies.cases import Trade
from stategate import Fact, Money, Write


class Line(BaseModel):
    account: str
    debit: Money
    credit: Money


class Books(Fact):
    accounts: set[str]
    closed_through: date
    approvers: list[str]
    clerk: str


class Post(Write):
    lines: list[Line]
    booked_on: date
    signed_by: list[str]
    iban: str
    memo: str


CASH, SALES = (
    {"account": "1000", "debit": "5", "credit": "0"},
    {"account": "4000", "debit": "0", "credit": "5"},
)
trade = Trade(
    Post,
    Books,
    accounts=["1000", "4000"],
    closed_through="2024-03-31",
    approvers=["cfo", "ceo"],
    clerk="clerk",
    lines=[CASH, SALES],
    booked_on="2024-04-01",
    signed_by=["cfo", "ceo"],
    iban="DE89370400440532013000",
    memo="Sale",
)


def is_balanced(call: Post) -> bool:
    return sum(line.debit for line in call.lines) == sum(line.credit for line in call.lines)


def nets_to_zero(call: Post) -> bool:
    return sum(line.debit - line.credit for line in call.lines) == 0


def has_two_sides(call: Post) -> bool:
    return len(call.lines) != 1


trade.case([is_balanced], nets_to_zero, has_two_sides, lines=[CASH | {"credit": "5"}])


def one_side_each(call: Post) -> bool:
    return all((line.debit > 0) != (line.credit > 0) for line in call.lines)


def no_empty_line(call: Post) -> bool:
    return all(line.debit + line.credit > 0 for line in call.lines)


def something_is_debited(call: Post) -> bool:
    return not call.lines or any(line.debit for line in call.lines)


trade.case([one_side_each], no_empty_line, something_is_debited, lines=[SALES])


def period_is_open(call: Post, books: Books) -> bool:
    closed = books.closed_through
    return (call.booked_on.year, call.booked_on.month) > (closed.year, closed.month)


def after_the_close(call: Post, books: Books) -> bool:
    return call.booked_on > books.closed_through


def in_the_same_year(call: Post, books: Books) -> bool:
    return call.booked_on.year == books.closed_through.year


trade.case([period_is_open], after_the_close, in_the_same_year, booked_on="2025-01-01")


def four_eyes(call: Post, books: Books) -> bool:
    valid = {name for name in call.signed_by if name in books.approvers} - {books.clerk}
    return len(valid) >= 2


def somebody_else_signed(call: Post, books: Books) -> bool:
    return any(name != books.clerk for name in call.signed_by)


def the_clerk_did_not_sign(call: Post, books: Books) -> bool:
    return books.clerk not in call.signed_by


trade.case(
    [four_eyes], somebody_else_signed, the_clerk_did_not_sign, signed_by=["cfo", "ceo", "clerk"]
)


def checksum_fits(iban: str) -> bool:
    digits = "".join(str(int(character, 36)) for character in iban[4:] + iban[:4])
    return int(digits) % 97 == 1


def iban_is_valid(call: Post) -> bool:
    return checksum_fits(call.iban)


def is_domestic(call: Post) -> bool:
    return call.iban[:2] in ("DE", "AT")


def pays_a_valid_iban(call: Post) -> bool:
    return call.iban.startswith(("DE", "AT")) and checksum_fits(call.iban)


def pays_a_german_iban(call: Post) -> bool:
    return call.iban.startswith("DE") and checksum_fits(call.iban)


trade.case(
    [is_domestic, iban_is_valid], pays_a_valid_iban, pays_a_german_iban, iban="AT611904300234573201"
)


def has_a_memo(call: Post) -> bool:
    return 3 <= len(call.memo.strip()) <= 140


def memo_is_not_empty(call: Post) -> bool:
    return len(call.memo) >= 3


def memo_fits_the_column(call: Post) -> bool:
    return len(call.memo) <= 140


trade.case([has_a_memo], memo_is_not_empty, memo_fits_the_column, memo="Sale" + " " * 140)
