"""The text of a row's body: a line of JSON for each entry, as it is or packed."""

import base64
import zlib

MOST_PACKED = 64 * 1024  # characters. Packing more would hold a transaction up.

# What entries have in common, which deflate may refer to. It is part of version 2: never edit it.
_DICTIONARY = (
    b'{"kind":"requested","id":"","digest":"","summary":"","reasons":[""],"expires_at":"",'
    b'"approvers":1,"roles":[],"escalate_to":[],"confirmation":false,"sentence":"","done_as":""}\n'
    b'{"kind":"answered","verdict":"approve","request":"","by":"","note":"","verified":false}\n'
    b'{"kind":"settled","request":"","event":"reject","reason":"","hops":0}\n'
    b'{"entities":[],"secrets":[],"kind":"delivered","effect":"","status":"delivered",'
    b'"detail":"","verified":false,"compensate":false}\n'
    b'{"kind":"heard","text":""}\n{"kind":"replied","until":""}\n{"kind":"offered","tools":[""]}\n'
    b'{"entities":[],"secrets":[],"kind":"denied","by":"model","state":"","cause":"guard",'
    b'"rule":"","reason":"","passed":false,"strike":false,"hops":0}\n'
    b'{"entities":[],"secrets":[],"kind":"started","run_id":"","workflow_id":"","agent":"",'
    b'"graph":"","state":"","fact":"","input":{""},"limits":{"hops":8,"tokens":200000,'
    b'"cost":"1.00","value":"10000.00"},"strikes":3,"people":true,"words":[],"options":{},'
    b'"deployed":"20"}\n'
    b'{"kind":"rechecking"}\n'
    b'{"entities":[],"secrets":[],"kind":"looked","tool":"","arguments":{""},"result":{""},'
    b'"refusal":""}\n'
    b'{"entities":[],"secrets":[],"kind":"allowed","by":"recheck","state":"","event":"",'
    b'"moves":false,"lacks":[""],"tool":"","tool_kind":"write","arguments":{""},'
    b'"untrusted":false,"checks":[{"rule":"","passed":true,"says":"","test":"call.",'
    b'"values":{"call."},"facts":{""},"error":""},{"rule":""},"facts":{},"error":"",'
    b'"negated":true}],"origins":{"":"the model","":"input."},"doubts":[],"value":""}\n'
    b'{"kind":"committed","ordinal":1,"digest":"","changes":[{"op":"insert","table":"",'
    b'"key":{"id":""},"before":{},"after":{"id":""},"by":{}},{"op":"set","table":"",'
    b'"before":{"status":""},"by":{}}],"effects":[],"approvers":[],"repeated":false}\n'
    b'{"kind":"ended","outcome":"committed","reason":"reached  by ","rule":""}\n'
    b'{"kind":"proposed","calls":[{"id":"call_","tool":"","arguments":"{}","extra":{"model":"",'
    b'"id":"call_"}}],"text":"","extra":{},"offered":[""],"model":"","input_tokens":0,'
    b'"output_tokens":0,"cached_tokens":0,"cache_write_tokens":0,"estimated":false,"cost":"0",'
    b'"seconds":0.0,"frame":""}\n'
    b'{"kind":"charged","tokens":0,"cost":"0"}\n'
    b'{"entities":[],"secrets":[],"kind":"allowed","by":"model","state":"","event":"",'
    b'"moves":true,"call":"call_","tool":"","tool_kind":"read","arguments":{},"fact":"",'
    b'"untrusted":false,"checks":[],"origins":{},"doubts":[],"value":"0","hops":0}\n'
    b'{"entities":[],"secrets":[],"kind":"performed","tool":"","result":{""},"changes":[],'
    b'"seconds":0.0}\n'
    b'{"kind":"moved","event":"","source":"","target":""}\n'
)
_RAW = -zlib.MAX_WBITS  # without a checksum, since the row has a hash


def pack(text: str) -> str:
    # A small table takes half the time to set up, and packs a step as tightly.
    packer = zlib.compressobj(wbits=_RAW, memLevel=5, zdict=_DICTIONARY)
    return base64.b64encode(packer.compress(text.encode()) + packer.flush()).decode()


def unpack(body: str) -> str:
    """Base64 has no brace, so a body that begins with one is as it was."""
    if not isinstance(body, str):
        raise TypeError("a body is text")
    if body.startswith("{"):
        return body
    unpacker = zlib.decompressobj(wbits=_RAW, zdict=_DICTIONARY)
    try:
        text = unpacker.decompress(base64.b64decode(body, validate=True), 4 * MOST_PACKED)
    except zlib.error:
        raise ValueError("the body is not packed text") from None
    if not unpacker.eof:
        raise ValueError("the body is cut short, or longer than any that is packed")
    return text.decode()
