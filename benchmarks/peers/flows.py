"""The work every contender does: a fixed list of tool calls, the last of which writes."""

import random
import re
from dataclasses import dataclass, field

PAGE_BYTES = 2048
TICKET_BODY = "The kettle arrived with a cracked lid"
ORDER_CENTS = 120_00
REFUND_CENTS = 42_50
LARGE_ORDER_CENTS = 900_00
LARGE_REFUND_CENTS = 780_00
SUMMARY = "Every page adds up."


@dataclass(frozen=True)
class Call:
    """A tool call that the model makes, and text that the tool's result must hold."""

    tool: str
    arguments: dict[str, str | int] = field(default_factory=dict)
    evidence: str = ""


@dataclass(frozen=True)
class Flow:
    """`refund`; `approval`, a refund that waits for a person; or `steps-N`, N reads and a write."""

    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"refund|approval|steps-[1-9][0-9]{0,3}", self.name):
            raise ValueError(
                f"no flow {self.name!r}; use refund, approval, or steps-1 to steps-9999"
            )

    @property
    def agent(self) -> str:
        """`refund`, `approval` or `steps`."""
        return self.name.partition("-")[0]

    @property
    def pages(self) -> int:
        return int(self.name.partition("-")[2] or 0)

    @property
    def waits(self) -> bool:
        return self.name == "approval"

    @property
    def order_cents(self) -> int:
        return LARGE_ORDER_CENTS if self.waits else ORDER_CENTS

    @property
    def refund_cents(self) -> int:
        return LARGE_REFUND_CENTS if self.waits else REFUND_CENTS

    @property
    def calls(self) -> list[Call]:
        if not self.pages:
            write = "request_supervisor_review" if self.waits else "execute_refund"
            return [
                Call("fetch_ticket_details", evidence=TICKET_BODY),
                Call("query_ledger", evidence=str(self.order_cents // 100)),
                Call("check_policy_limits", evidence="500"),
                Call(write, {"amount": f"{self.refund_cents / 100:.2f}", "reason": "Broken"}),
            ]
        reads = [Call("read_page", {"page": n}, page_text(n)) for n in range(1, self.pages + 1)]
        return [*reads, Call("save_report", {"summary": SUMMARY})]


def page_text(number: int) -> str:
    """Statement lines with random figures, so that compression gains no more than on real data."""
    draw = random.Random(number)
    lines = (
        f"{draw.choice(['sale', 'refund', 'fee', 'payout'])} {draw.getrandbits(48):012x} "
        f"to account {draw.randrange(10**8)} for {draw.randrange(10**5) / 100:.2f}"
        for _ in range(60)
    )
    return "; ".join(lines)[: PAGE_BYTES - 1] + "."
