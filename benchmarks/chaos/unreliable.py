"""The model and the payment provider, as they behave under faults."""

import time

from benchmarks.chaos import agents
from benchmarks.chaos.faults import Faults
from benchmarks.chaos.workers import MODEL_SECONDS
from samples._provider import Charge, Mishap, Provider
from stategate.testing.scripted import Move, Script, Turn, http_error

SILENT_SECONDS = 70  # past an express payment's deadline, which then has to use its lookup
_MISHAPS: dict[str, Mishap] = {
    "provider_declines": "decline",
    "provider_500": "error",
    "provider_charges_and_hangs": "hang",
}


class _Downtime:
    """It begins with the first request that it turns away."""

    def __init__(self, faults: Faults, kind: str, seconds: float) -> None:
        self._faults, self._kind, self._seconds = faults, kind, seconds
        self._until = 0.0

    def turns_away(self) -> bool:
        if self._faults.take(self._kind):
            self._until = time.monotonic() + self._seconds
            return True
        return time.monotonic() < self._until


def unreliable_script(faults: Faults, outage: float) -> Script:
    downtime = _Downtime(faults, "model_down", outage)

    def script(turn: Turn) -> Move:
        if downtime.turns_away():
            return http_error(503)
        if faults.take("model_429"):
            return http_error(429, headers={"Retry-After": "1"})
        if faults.take("model_500"):
            return http_error(500)
        if faults.take("model_hangs"):
            time.sleep(MODEL_SECONDS + 1)
        return agents.script(turn)

    return script


class UnreliableProvider(Provider):
    def __init__(self, faults: Faults, outage: float) -> None:
        super().__init__(self._mishap)
        self._faults, self._downtime = faults, _Downtime(faults, "provider_down", outage)
        self._silence = min(SILENT_SECONDS, outage or SILENT_SECONDS)
        self._silent_until: dict[str, float] = {}  # by payment

    def charge(self, key: str, charge: Charge) -> tuple[str, Mishap | None]:
        self._hang_up_if_down()
        return super().charge(key, charge)

    def look_up(self, key: str) -> str:
        self._hang_up_if_down()
        return super().look_up(key)

    def _hang_up_if_down(self) -> None:
        if self._downtime.turns_away():
            raise ConnectionError("the provider is down")

    def _mishap(self, charge: Charge) -> Mishap | None:
        payment, now = charge["payment_id"], time.monotonic()
        if payment not in self._silent_until and self._faults.take("provider_never_answers"):
            self._silent_until[payment] = now + self._silence
        if now < self._silent_until.get(payment, 0):
            return "drop"
        return next((each for fault, each in _MISHAPS.items() if self._faults.take(fault)), None)
