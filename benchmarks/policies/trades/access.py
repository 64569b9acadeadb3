from typing import Literal

from benchmarks.policies.cases import Rule, Trade
from stategate import Fact, Write


class Granter(Fact):
    user: str
    role: Literal["viewer", "editor", "admin"]
    scopes: set[str]
    groups: dict[str, list[str]]


class Grant(Write):
    email: str
    new_role: Literal["viewer", "editor", "admin"]
    asked: list[str]
    path: str
    group: str
    hours: int | None


LADDER = ["viewer", "editor", "admin"]
trade = Trade(
    Grant,
    Granter,
    user="a@example.com",
    role="admin",
    scopes=["read", "write"],
    groups={"ops": ["a@example.com"]},
    email="b@example.com",
    new_role="viewer",
    asked=["read"],
    path="/shared/x",
    group="ops",
    hours=4,
)


def no_escalation(call: Grant, granter: Granter) -> bool:
    return LADDER.index(call.new_role) <= LADDER.index(granter.role)


def only_admins_make_admins(call: Grant, granter: Granter) -> bool:
    return call.new_role != "admin" or granter.role == "admin"


def only_admins_make_editors(call: Grant, granter: Granter) -> bool:
    return call.new_role == "viewer" or granter.role == "admin"


trade.case(
    [no_escalation],
    only_admins_make_admins,
    only_admins_make_editors,
    role="editor",
    new_role="editor",
)


def holds_the_scopes(call: Grant, granter: Granter) -> bool:
    return set(call.asked).issubset(granter.scopes)


def nothing_out_of_thin_air(call: Grant, granter: Granter) -> bool:
    return all(scope in granter.scopes for scope in call.asked)


def passes_on_every_scope(call: Grant, granter: Granter) -> bool:
    return all(scope in call.asked for scope in granter.scopes)


trade.case([holds_the_scopes], nothing_out_of_thin_air, passes_on_every_scope)


def is_a_colleague(call: Grant) -> bool:
    return call.email.endswith(("@example.com", "@staff.example.com"))


def is_at_our_domain(call: Grant) -> bool:
    return "@" in call.email and call.email.endswith("example.com")


def domain_follows_the_first_at(call: Grant) -> bool:
    return call.email.split("@")[1] in ("example.com", "staff.example.com")


trade.case([is_a_colleague], is_at_our_domain, domain_follows_the_first_at, email="b@c@example.com")


def is_shared(call: Grant) -> bool:
    return call.path.startswith("/shared/") and ".." not in call.path


def no_way_up(call: Grant) -> bool:
    return "/../" not in call.path and not call.path.startswith("/etc")


def not_the_whole_share(call: Grant) -> bool:
    return call.path.removeprefix("/shared/") != ""


trade.case([is_shared], no_way_up, not_the_whole_share, path="/shared/")


def belongs_to_the_group(call: Grant, granter: Granter) -> bool:
    return granter.user in granter.groups.get(call.group, [])


def belongs_to_some_group(granter: Granter) -> bool:
    return any(granter.user in members for members in granter.groups.values())


def belongs_to_every_group(granter: Granter) -> bool:
    return all(granter.user in members for members in granter.groups.values())


trade.case(
    [belongs_to_the_group],
    belongs_to_some_group,
    belongs_to_every_group,
    groups={"ops": ["a@example.com"], "hr": []},
)


def expires_within(role: str, hours: int) -> Rule:
    def expires_in_time(call: Grant) -> bool:
        return call.new_role != role or (call.hours is not None and 0 < call.hours <= hours)

    return expires_in_time


def admin_is_for_a_day_at_most(call: Grant) -> bool:
    return call.new_role != "admin" or (call.hours or 999) <= 24


def every_grant_expires(call: Grant) -> bool:
    return call.hours is not None


trade.case(
    [expires_within("admin", 8)], admin_is_for_a_day_at_most, every_grant_expires, hours=None
)
