"""Text that is safe to store and to show."""

import re

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")

# Control, invisible and direction-changing characters could make one value look like another.
UNSEEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069"
    r"\xad\u034f\u115f\u1160\u180e\u3164\ufeff\uffa0\ud800-\udfff\U000e0000-\U000e007f]"
    r"|(?<=[\x00-\x7f])[\u200c\u200d]|[\u200c\u200d](?![^\x00-\x7f])"  # some scripts need joiners
)


def inert(text: object) -> str:
    """With whatever a terminal would obey or a page hide spelt out. Line breaks are kept."""
    return UNSEEN.sub(lambda found: ascii(found[0])[1:-1], str(text).replace("\r\n", "\n"))


def storable(text: str) -> str:
    """Without NUL and lone surrogates, which a database cannot hold."""
    return UNSTORABLE.sub("\ufffd", text)


def clip(text: str, length: int) -> str:
    """Text that is safe to store and at most this long."""
    return storable(text if len(text) <= length else text[: length - 1] + "…")
