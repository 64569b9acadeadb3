"""Why a request to a model failed, and whether to try again."""

import json
import re
import time
from collections.abc import Mapping
from email.message import Message
from email.utils import parsedate_to_datetime

from stategate.errors import StategateError
from stategate.text import clip

_LONGEST_WAIT = 3600.0
_OVERFLOW = re.compile(
    r"(context|prompt|input|request)[ _](is )?too[ _](long|large)|too many (input |prompt )?tokens"
    r"|(exceed|maximum|longer than|larger than|\bover\b|beyond|greater than)[^.]{0,60}"
    r"(context[ _](length|window|size|limit)|(prompt|model|input|sequence) length|token limit)"
    r"|(context[ _](length|window|size|limit)|(input|prompt) (token|length))[^.]{0,60}"
    r"(exceed|overflow|too (long|large))|exceeds? the (available )?context"
    r"|reduce the (length|prompt)|range of input length|tokens_limit_reached|`inputs` tokens",
    re.IGNORECASE,
)
# Under any other status, such words speak of a quota or of load. A stream's error counts as 500.
_MAY_OVERFLOW = (400, 422, 500)
_QUOTA = re.compile(r"per (minute|hour|day|month)|daily|monthly|quota|rate.limit", re.IGNORECASE)
_OUTPUT_CAP = re.compile(
    r"max(imum)?[_ ]?(completion|output|new)?[_ ]?tokens|in the (completion|output)|output tokens"
    r"|tokens per minute",  # Groq refuses a request whose cap alone is over that rate
    re.IGNORECASE,
)
_BAD_CALL = re.compile(r"tool_use_failed|output_parse_failed|json_validate_failed")
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"([0-9]+(?:\.[0-9]+)?)s"')
# These come as 429, like a rate limit, but waiting does not help.
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|billing_hard_limit|credit_balance|spend_limit")
_FIXES = {
    401: "Check the API key.",
    402: "Add credit to the account.",
    403: "Check that the API key may use this model.",
    404: "Check the model's name, the base URL (it usually ends in /v1) and the API setting.",
}


class ModelError(StategateError):
    """A request got no reply.

    `permanent`: it fails until an operator acts. `retry_after`: the seconds that the server asked
    for. `overflow`: the prompt is too long. `maybe_billed`: the model may have done the work.
    `complaint`: what the server said of a request that it found invalid.
    """

    def __init__(
        self,
        message: str,
        *,
        permanent: bool = False,
        retry_after: float | None = None,
        overflow: bool = False,
        maybe_billed: bool = False,
        complaint: str = "",
    ) -> None:
        super().__init__(message)
        self.permanent = permanent
        self.retry_after = retry_after
        self.overflow = overflow
        self.maybe_billed = maybe_billed
        self.complaint = complaint

    @property
    def blames_output_cap(self) -> bool:
        return bool(_OUTPUT_CAP.search(self.complaint))


class BadCall(ModelError):
    """The provider reports the model's own slip as an error."""


def http_failure(who: str, status: int, body: str, headers: Mapping[str, str]) -> ModelError:
    """Classify an error reply. `body` must have had its secrets removed."""
    body = body[:20_000]
    if _BAD_CALL.search(body):
        return BadCall(f"{who} wrote a call that its provider could not read.", maybe_billed=True)
    delay = _RETRY_DELAY.search(body)
    is_too_long = status in _MAY_OVERFLOW and _OVERFLOW.search(body) and not _QUOTA.search(body)
    overflow = status == 413 or bool(is_too_long)
    broke = bool(_OUT_OF_CREDIT.search(body))
    passing = status in (408, 409, 425, 429) or (status >= 500 and status != 501)
    fix = _FIXES.get(402 if broke else status, "")
    if overflow:
        fix = "The prompt is too long: lower the context window, or raise the server's."
    elif 300 <= status < 400:
        fix = "Redirects are not followed: set the base URL to the final address."
    return ModelError(
        f"{who} answered HTTP {status}: {_explanation(body)!r}. {fix}".rstrip(),
        permanent=overflow or broke or not passing,
        retry_after=retry_after(headers) or retry_after({"retry-after": delay[1] if delay else ""}),
        overflow=overflow,
        maybe_billed=status in (504, 524),  # A gateway gave up; the model may have gone on.
        complaint=body if status in (400, 413, 422) else "",
    )


def _explanation(body: str) -> str:
    try:
        found = json.loads(body)
        error = (found[0] if isinstance(found, list) else found)["error"]
        body = f"{error['message']} ({error['code']})" if error.get("code") else error["message"]
        body += f": {error['metadata']['raw']}"  # what a router's upstream said
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    return " ".join(clip(str(body), 400).split())


def retry_after(headers: Mapping[str, str] | Message) -> float | None:
    """The seconds that an HTTP reply asks to wait."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        seconds = _seconds(headers.get(name, "")) / per_second
        if seconds > 0:
            return min(seconds, _LONGEST_WAIT)
    return None


def _seconds(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        try:
            return parsedate_to_datetime(text).timestamp() - time.time()
        except (ValueError, OverflowError):
            return 0
