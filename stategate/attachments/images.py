"""An image's width and height, from its structure. One that does not reach its end has none."""

import struct
import zlib

Sides = tuple[int, ...]
_NONE = (0, 0)
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SCAN = 0xDA
_MOST_SEGMENTS = 100_000  # before the scan. A camera writes dozens.


def sides_of(kind: str, data: bytes) -> Sides:
    read = {"image/png": _png, "image/jpeg": _jpeg, "image/gif": _gif, "image/webp": _webp}[kind]
    try:
        return read(data)
    except (struct.error, IndexError):
        return _NONE


def _png(data: bytes) -> Sides:
    at, name = 8, b""
    while name != b"IEND":
        length, name = struct.unpack_from(">I4s", data, at)
        end = at + 8 + length
        if struct.unpack_from(">I", data, end)[0] != zlib.crc32(data[at + 4 : end]):
            return _NONE
        at = end + 4
    return struct.unpack_from(">II", data, 16)


def _jpeg(data: bytes) -> Sides:
    """A thumbnail before the scan has an end of its own, and a phone may put a video after it."""
    at = 2
    sides: Sides = _NONE
    for _ in range(_MOST_SEGMENTS):
        if data[at] != 0xFF:
            break
        if data[at + 1] == _SCAN:
            return sides if data.find(b"\xff\xd9", at) > 0 else _NONE
        if data[at + 1] in _FRAMES:
            sides = struct.unpack_from(">HH", data, at + 5)[::-1]
        is_padding = data[at + 1] == 0xFF
        at += 1 if is_padding else 2 + struct.unpack_from(">H", data, at + 2)[0]
    return _NONE


def _gif(data: bytes) -> Sides:
    def palette(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    at = 13 + palette(data[10])
    while data[at] in b"!,":  # an extension or a frame, each followed by counted blocks
        at += 2 if data[at] == ord("!") else 11 + palette(data[at + 9])
        while data[at]:
            at += 1 + data[at]
        at += 1
    return struct.unpack_from("<HH", data, 6) if data[at] == ord(";") else _NONE


def _webp(data: bytes) -> Sides:
    if 8 + struct.unpack_from("<I", data, 4)[0] > len(data):
        return _NONE
    if data[12:16] == b"VP8X":
        return tuple(1 + int.from_bytes(x, "little") for x in struct.unpack_from("3s3s", data, 24))
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return 1 + (bits & 0x3FFF), 1 + (bits >> 14 & 0x3FFF)
    return tuple(each & 0x3FFF for each in struct.unpack_from("<HH", data, 26))
