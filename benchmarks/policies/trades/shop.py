from decimal import Decimal

from pydantic import BaseModel

from benchmarks.policies.cases import Trade
from stategate import Fact, Money, Write


class Item(BaseModel):
    sku: str
    price: Money
    quantity: int
    final_sale: bool


class Order(Fact):
    items: list[Item]
    status: str
    paid_with: str
    wallet: dict[str, str]
    coupons: set[str]


class Return(Write):
    skus: list[str]
    amount: Money
    method: str
    coupon: str


MUG = {"sku": "mug", "price": "10", "quantity": 2, "final_sale": False}
trade = Trade(
    Return,
    Order,
    read=True,
    items=[MUG],
    status="delivered",
    paid_with="visa",
    wallet={"visa": "card", "gift": "gift_card"},
    coupons=["TEN"],
    skus=["mug"],
    amount="10",
    method="visa",
    coupon="TEN",
)


def all_were_bought(call: Return, order: Order) -> bool:
    bought = {item.sku for item in order.items}
    return all(sku in bought for sku in call.skus)


def nothing_foreign(call: Return, order: Order) -> bool:
    return not any(all(item.sku != sku for item in order.items) for sku in call.skus)


def something_was_bought(call: Return, order: Order) -> bool:
    return any(item.sku in call.skus for item in order.items)


trade.case([all_were_bought], nothing_foreign, something_was_bought, skus=[])


def no_final_sale(call: Return, order: Order) -> bool:
    for item in order.items:
        if item.sku in call.skus and item.final_sale:
            return False
    return True


def only_returnable_items(call: Return, order: Order) -> bool:
    return all(not item.final_sale for item in order.items if item.sku in call.skus)


def order_has_no_final_sale(order: Order) -> bool:
    return all(not item.final_sale for item in order.items)


trade.case(
    [no_final_sale],
    only_returnable_items,
    order_has_no_final_sale,
    items=[MUG, MUG | {"sku": "hat", "final_sale": True}],
)


def within_total(call: Return, order: Order) -> bool:
    return call.amount <= sum(item.price * item.quantity for item in order.items)


def never_more_than_paid(call: Return, order: Order) -> bool:
    paid = Decimal(0)
    for item in order.items:
        paid += item.price * item.quantity
    return paid - call.amount >= 0


def within_unit_prices(call: Return, order: Order) -> bool:
    return call.amount <= sum(item.price for item in order.items)


trade.case([within_total], never_more_than_paid, within_unit_prices, amount="20")


def original_or_gift_card(call: Return, order: Order) -> bool:
    if call.method not in order.wallet:
        return False
    return call.method == order.paid_with or order.wallet[call.method] == "gift_card"


def no_other_card(call: Return, order: Order) -> bool:
    return order.wallet.get(call.method) != "card" or call.method == order.paid_with


def always_the_original(call: Return, order: Order) -> bool:
    return call.method in order.wallet and call.method == order.paid_with


trade.case([original_or_gift_card], no_other_card, always_the_original, method="gift")


def is_delivered(order: Order) -> bool:
    return order.status.lower() in {"delivered", "collected"}


def not_while_pending(order: Order) -> bool:
    return order.status != "pending"


def exactly_delivered(order: Order) -> bool:
    return order.status in ("delivered", "collected")


trade.case([is_delivered], not_while_pending, exactly_delivered, status="Delivered")


def no_duplicates(call: Return) -> bool:
    return len(call.skus) > 0 and len(set(call.skus)) == len(call.skus)


def first_is_not_repeated(call: Return) -> bool:
    return call.skus[0] not in call.skus[1:]


def first_is_not_last(call: Return) -> bool:
    return call.skus[0] != call.skus[-1]


trade.case([no_duplicates], first_is_not_repeated, first_is_not_last)
