"""The one place where the bytes of users' files become text."""

import io
import json
import unicodedata
from gzip import GzipFile

from stategate.errors import InputError

# What editors and spreadsheets save. Among all that exist, a short file fits too many.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5"),
)
_CLOSE = 0.65  # of the best reading's confidence
_FEWEST = 4  # characters outside ASCII that can tell one code page from another


def decode(content: bytes) -> str:
    """The text of a file in Unicode or in one of Windows' code pages."""
    import chardet  # most commands read no file

    content = content.removesuffix(b"\x1a")  # DOS's end of file
    best, *others = chardet.detect_all(
        content.replace(b"\x1b", b" "),  # a terminal's colours do not make a file binary
        ignore_threshold=True,
        max_bytes=len(content) + 1,
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
    )
    if best["encoding"] is None:
        raise InputError(
            "the file is not text, but perhaps a workbook, a PDF or an archive. "
            "Save it as text, in UTF-8."
        )
    try:
        text = content.decode(best["encoding"])
    except UnicodeDecodeError:
        raise InputError("the file's encoding is broken. Save it as UTF-8.") from None
    # A few Western letters in a short file also make sense elsewhere, as "£5" does as "Ł5".
    close = (each for each in others if each["confidence"] >= _CLOSE * best["confidence"])
    is_guess = not best["encoding"].lower().startswith("utf") and (
        len(text) - len(text.encode("ascii", "ignore")) < _FEWEST
    )
    if is_guess or any(each["encoding"] == "Windows-1252" for each in close):
        _require_same(text, content.decode("cp1252", "replace"))
    return unicodedata.normalize("NFC", text.lstrip("\ufeff"))


def _require_same(text: str, other: str) -> None:
    for line, (one, two) in enumerate(zip(text.split("\n"), other.split("\n"), strict=False), 1):
        if one != two:
            at = next((n for n, (a, b) in enumerate(zip(one, two, strict=False)) if a != b), 0)
            part = slice(max(at - 10, 0), at + 10)
            raise InputError(
                f"line {line} may read {two[part]!r} or {one[part]!r}. Save the file as UTF-8."
            )


def json_stream(file: io.BufferedReader | GzipFile) -> io.TextIOWrapper:
    """JSON of any length, which is always Unicode. A byte that is not becomes a surrogate."""
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), errors="surrogateescape")
