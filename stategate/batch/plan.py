"""What a batch is asked to do. These are stored, so a field is only ever added, with a default."""

import re
from typing import Annotated, Literal

from pydantic import Field

from stategate.batch.outline import Stage
from stategate.engine.protocol import Options
from stategate.errors import InputError
from stategate.gate.budgets import Amount
from stategate.jsondata import Json, Record, digest
from stategate.ledger import Ceiling
from stategate.text import clip

VERSION = 1
MAX_UNITS = 1_000_000
MAX_CONCURRENCY = 200
_SEEDS = 2**31  # some servers take no larger seed

# Who runs it: the command with its own Temporal, the command on a shared one, or any worker.
Host = Literal["alone", "command", "workers"]


class Plan(Record):
    pipeline: str
    seed: int = 0
    model: str | None = None  # an endpoint's name
    models: dict[str, str] = Field(default_factory=dict)  # by step
    concurrency: Annotated[int, Field(ge=1, le=MAX_CONCURRENCY)] = 8
    ceiling: Amount | None = None  # on the model's cost over all units, in US dollars


class Batch(Record):
    id: str
    plan: Plan
    steps: tuple[Stage, ...]
    size: int
    digest: str  # of the units' inputs
    host: Host
    queue: str

    def seed_of(self, number: int) -> int:
        """Distinct within a batch, and unrelated to those of a batch with another seed."""
        return (int(digest(self.plan.seed), 16) + number) % _SEEDS

    def workflow_id(self, number: int, attempt: int) -> str:
        return f"{self.id}:{number}" + (f":{attempt}" if attempt > 1 else "")

    def options(self) -> Json:
        plan = self.plan
        ceiling = None
        if plan.ceiling is not None:
            ceiling = Ceiling(name=f"batch:{self.id}", at_most=plan.ceiling)
        options = Options(model=plan.model, models=plan.models, ceiling=ceiling, people=False)
        return options.model_dump(mode="json", exclude_defaults=True)


def check_id(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name):
        raise InputError(
            f"{clip(name, 120)!r} cannot be a batch's id: use up to 100 letters, digits, . _ and -"
        )
    return name
