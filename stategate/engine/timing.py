"""How long a worker waits for things that may mend."""

import os
from dataclasses import dataclass, fields
from typing import Self

from stategate.errors import SetupError


@dataclass(frozen=True)
class Timing:
    """In seconds. Each has a variable, such as STATEGATE_BACKOFF_SECONDS."""

    backoff: float = 15  # the longest pause between attempts, unless the other side asks for more
    patience: float = 300  # of a stalled run that has neither people nor a deadline
    overlap: float = 60  # for which an older worker leaves a run to the newer ones
    lock: float = 1  # for which a step waits for a locked row, before it stalls
    sweep: float = 10  # between looks for terminated workflows
    grace: float = 60  # for which a stopping worker waits for model calls and reads

    @classmethod
    def from_env(cls) -> Self:
        chosen = {}
        for field in fields(cls):
            name = f"STATEGATE_{field.name.upper()}_SECONDS"
            if text := os.environ.get(name):
                try:
                    chosen[field.name] = float(text)
                except ValueError:
                    chosen[field.name] = 0
                if not 0 < chosen[field.name] < 10**8:
                    raise SetupError(f"{name} has to be a number above 0, not {text!r}")
        return cls(**chosen)
