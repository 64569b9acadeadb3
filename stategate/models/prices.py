"""What tokens cost: as declared, or as genai-prices lists them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import TYPE_CHECKING

from stategate.errors import SetupError
from stategate.models.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, PriceCalculation, Provider

_SNAPSHOT = re.compile(r"[-@](20[0-9]{2}-?[0-9]{2}-?[0-9]{2}|latest)$")
_SELLERS = {"bedrock": "aws", "google-cloud": "google"}
# Bedrock's region and maker, as in "eu.anthropic.", and its version, as in "-v1:0".
_BEDROCK_AFFIXES = re.compile(r"^([a-z-]+\.)+|(-v[0-9]+)?(:[0-9]+)?$")


@dataclass(frozen=True)
class Price:
    """Per million tokens. By default a read of the cache costs as input, a write a quarter more."""

    input: Decimal
    output: Decimal
    cached: Decimal | None = None
    cache_write: Decimal | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_left_out = value is None and name.startswith("cache")
            object.__setattr__(self, name, None if is_left_out else _amount(value))
        if self.cached is not None and self.cached > self.input:
            raise SetupError("the cached price, which comes third, is above the input price")

    def cost(self, usage: Usage) -> Decimal:
        read = self.input if self.cached is None else self.cached
        write = self.input * Decimal("1.25") if self.cache_write is None else self.cache_write
        total = usage.input_tokens * self.input + usage.output_tokens * self.output
        for tokens, price in ((usage.cached_tokens, read), (usage.cache_write_tokens, write)):
            total += tokens * (price - self.input) if tokens else 0
        return total / 1_000_000


def _amount(value: object) -> Decimal:
    try:
        amount = Decimal(str(value))
        if 0 <= amount < 10**9:
            return amount
    except InvalidOperation:
        pass
    raise SetupError(f"a price is a number of zero or more per million tokens, not {value!r}")


FREE = Price(Decimal(0), Decimal(0))


@dataclass(frozen=True)
class ListedPrice:
    """An entry of genai-prices, which may depend on the date and on the prompt's size."""

    model: "ModelInfo"
    provider: "Provider"

    def cost(self, usage: Usage) -> Decimal:
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        return self.model.calc_price(counts, self.provider).total_price


@cache
def listed_price(name: str, base_url: str) -> ListedPrice | None:
    """The endpoint's price for this model or, behind an unknown address, its maker's."""
    import genai_prices

    sample = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
    try:
        found = genai_prices.calc_price(sample, name, provider_api_url=base_url)
    except LookupError:
        try:
            found = genai_prices.calc_price(sample, name)
        except LookupError:
            return None
    return _if_exact(found, name, _undated)


@cache
def vendors_price(vendor: str, name: str) -> ListedPrice | None:
    import genai_prices

    sample = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
    try:
        found = genai_prices.calc_price(sample, name, provider_id=_SELLERS.get(vendor, vendor))
    except LookupError:
        return None
    return _if_exact(found, name, _without_affixes if vendor == "bedrock" else _undated)


def _if_exact(
    found: "PriceCalculation", name: str, plain: Callable[[str], str]
) -> ListedPrice | None:
    """The library matches by prefix, which would price "x-mine" as "x"."""
    names = {plain(known) for known in (found.model.id, *_aliases(found.model.match))}
    if plain(name) not in names or not found.total_price:
        return None
    return ListedPrice(found.model, found.provider)


def _without_affixes(name: str) -> str:
    return _undated(_BEDROCK_AFFIXES.sub("", name))


def _undated(name: str) -> str:
    return _SNAPSHOT.sub("", name.lower())


def _aliases(clause: object) -> list[str]:
    from genai_prices.types import ClauseEquals, ClauseOr

    if isinstance(clause, ClauseOr):
        return [alias for part in clause.or_ for alias in _aliases(part)]
    return [clause.equals] if isinstance(clause, ClauseEquals) else []
