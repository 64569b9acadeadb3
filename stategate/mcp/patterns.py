"""JSON Schema's regular expressions, which are JavaScript's, in Python's spelling."""

import re
import sys
from functools import cache
from itertools import groupby, pairwise

from pydantic_core import SchemaError, SchemaValidator, core_schema

_ESCAPE = r"\\[pPu]\{[^}]*\}|\\k<\w+>|\\c[A-Za-z]|\\."
_PIECE = re.compile(rf"{_ESCAPE}|\[(?:\\.|[^\]\\])*\]|\(\?<(?=\w)|\$")
# Python's `$` also matches before a last line break.
_PLAIN = {"$": r"\Z", "(?<": "(?P<", "[^]": r"[\s\S]", "[]": "(?!)"}


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(_PIECE.sub(_piece, pattern), re.ASCII)


def _piece(found: re.Match[str]) -> str:
    piece = found[0]
    if piece in _PLAIN:
        return _PLAIN[piece]
    if piece.startswith("["):
        return re.sub(_ESCAPE, lambda each: _escape(each[0]), piece)
    return f"[{_escape(piece)}]" if piece.startswith((r"\p{", r"\P{")) else _escape(piece)


def _escape(escape: str) -> str:
    if len(escape) == 2:
        return escape
    match escape[1]:
        case "u":
            return f"\\U{escape[3:-1]:0>8}"
        case "k":
            return f"(?P={escape[3:-1]})"
        case "c":
            return f"\\x{ord(escape[2]) % 32:02x}"
    return _ranges(escape)


@cache
def _ranges(escape: str) -> str:
    """Python has no tables of Unicode's properties, and Pydantic's engine has."""
    try:
        has = SchemaValidator(core_schema.str_schema(pattern=escape)).isinstance_python
    except SchemaError:
        raise re.error(f"{escape} is no Unicode property") from None
    # The planes that are left out are unassigned or private, so their first character tells.
    starts = [*range(0xD800), *range(0xE000, 0x34001), *range(0xE0000, 0xE1001), 0xF0000]
    spans = pairwise([*starts, sys.maxunicode + 1])
    runs = (list(run) for fits, run in groupby(spans, lambda span: has(chr(span[0]))) if fits)
    return "".join(f"\\U{run[0][0]:08x}-\\U{run[-1][1] - 1:08x}" for run in runs)
