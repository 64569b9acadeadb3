"""JSON Schema's regular expressions, which are JavaScript's, as Python and Rust both read them."""

import re
import sys
from collections.abc import Callable
from functools import cache
from itertools import groupby, pairwise

from pydantic_core import SchemaError, SchemaValidator, core_schema

_ESCAPE = r"\\[pPu]\{[^}]*\}|\\k<\w+>|\\c[A-Za-z]|\\x\w\w|\\u\w{4}|\\[0-7]{2,3}|\\."
_PIECE = re.compile(rf"{_ESCAPE}|\[(?:\\.|[^\]\\])*\]|\(\?<(?=\w)|[$.]", re.DOTALL)
_MEMBER = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
# Python's `$` also matches before a last line break.
_PLAIN = {"$": r"\Z", "(?<": "(?P<", "[^]": r"[\s\S]", "[]": "(?!)", ".": r"[^\n\r\u2028\u2029]"}
_SPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_SETS = {r"\d": "0-9", r"\w": "0-9A-Z_a-z", r"\s": _SPACE}


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(_PIECE.sub(_piece, pattern), re.ASCII)


@cache
def matcher(pattern: str) -> Callable[[str], object]:
    """Python's engine can take years over one sentence. Rust's cannot, nor can it look around."""
    plain = compiled(pattern)
    try:
        return _linear(plain.pattern.replace(r"\Z", r"\z").replace(r"\b", r"(?-u:\b)"))
    except SchemaError:
        return plain.search


def _linear(pattern: str) -> Callable[[str], bool]:
    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python


def _piece(found: re.Match[str]) -> str:
    piece = found[0]
    if piece in _PLAIN:
        return _PLAIN[piece]
    if piece.startswith("["):
        opening = "[^" if piece.startswith("[^") else "["
        return f"{opening}{_MEMBER.sub(_member, piece[len(opening) : -1])}]"
    if piece.lower() in _SETS:
        return f"[{'^' * piece.isupper()}{_SETS[piece.lower()]}]"
    return f"[{_atom(piece)}]" if _is_set(piece) else _atom(piece)


def _member(found: re.Match[str]) -> str:
    """Next to a set, as in `[\\w-.]`, a hyphen is only a hyphen."""
    ends = [each for each in found.groups() if each]
    return (_atom("-") if any(map(_is_set, ends)) else "-").join(map(_atom, ends))


def _is_set(atom: str) -> bool:
    return atom.lower() in _SETS or atom.startswith((r"\p{", r"\P{"))


def _atom(atom: str) -> str:
    if _is_set(atom):
        is_named = atom.lower() not in _SETS
        return _SETS.get(atom) or _ranges(atom if is_named else f"[^{_SETS[atom.lower()]}]")
    if len(atom) <= 2 and not atom[-1].isalnum():  # The engines differ on what to escape.
        return f"\\U{ord(atom[-1]):08x}"
    if atom.startswith(r"\u{"):
        return f"\\U{atom[3:-1]:0>8}"
    if atom.startswith(r"\k<"):
        return f"(?P={atom[3:-1]})"
    return f"\\x{ord(atom[2]) % 32:02x}" if atom.startswith(r"\c") and atom[2:] else atom


@cache
def _ranges(escape: str) -> str:
    """Python has no tables of Unicode's properties, and Pydantic's engine has."""
    try:
        has = _linear(escape)
    except SchemaError:
        raise re.error(f"{escape} is no Unicode property") from None
    # The planes that are left out are unassigned or private, so their first character tells.
    starts = [*range(0xD800), *range(0xE000, 0x34001), *range(0xE0000, 0xE1001), 0xF0000]
    spans = pairwise([*starts, sys.maxunicode + 1])
    runs = (list(run) for fits, run in groupby(spans, lambda span: has(chr(span[0]))) if fits)
    return "".join(f"\\U{run[0][0]:08x}-\\U{run[-1][1] - 1:08x}" for run in runs)
