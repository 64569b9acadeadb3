"""A run's status and result, as a client reads them. A newer worker's keys are kept."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, ConfigDict

from stategate.gate.budgets import Budget, Outcome, Spent
from stategate.gate.changes import Change
from stategate.gate.events import EffectStatus
from stategate.jsondata import Json


class Report(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")


class Pending(Report):
    request: str
    summary: str
    sentence: str = ""
    reasons: list[str]
    changes: list[Change]
    effects: list[Json]
    output: Json | None
    origins: dict[str, str]
    expires_at: datetime
    needs: int
    approved_by: list[str]
    roles: list[str]
    confirmation: bool


class Freeze(Report):
    id: str
    budget: str
    reason: str
    suggested: Decimal | None = None


class Sealing(Report):
    key: str | None
    fields: list[str]  # the sensitive ones, of what a person may send


class EffectReport(Report):
    effect: str
    tool: str
    status: EffectStatus
    detail: str


class Stalled(Report):
    cause: str
    since: datetime


class Denial(Report):
    tool: str | None
    rule: str
    reason: str


class IgnoredSignal(Report):
    signal: str
    cause: str


class ContextUse(Report):
    tokens: int
    window: int
    level: Literal["ok", "warning", "critical"]
    compactions: int


class Status(Report):
    """`state` is None until the run's first step is done."""

    state: str | None
    doing: str
    run: str = ""
    path: list[str] = []
    spent: Spent = Spent()
    limits: Budget | None = None
    frozen: bool
    freeze: Freeze | None = None
    pending: Pending | None
    stalled: Stalled | None = None
    link: str | None = None  # to the run's page in the inbox
    notice_error: str | None = None  # while the webhook has not taken the last notice
    sealing: Sealing | None = None
    proposer: Literal["model", "caller"] = "model"
    offered: list[str] = []
    effects: list[EffectReport] = []
    denials: list[Denial] = []
    ignored_signals: list[IgnoredSignal]
    listening: bool = False
    reply: str | None = None
    turns: int = 0
    commits: int = 0
    context: ContextUse | None = None  # of the last prompt, if the agent has a Context

    @property
    def is_waiting(self) -> bool:
        return self.doing == "wait"

    @property
    def is_over(self) -> bool:
        return self.doing == "finish"


class Result(Report):
    outcome: Outcome
    state: str
    reason: str
    rule: str | None
    changes: list[Change]
    effects: list[EffectReport]
    output: Json | None
    spent: Spent
