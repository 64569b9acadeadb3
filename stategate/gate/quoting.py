"""Whether a person's words hold a whole value, in any language. What is ambiguous does not count.

Only a few characters on either side of a find are looked at, so time is linear in the text.
"""
# ruff: noqa: RUF001

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from enum import Enum
from functools import lru_cache

_NEAR = 32  # characters
_LONGEST_NUMBER = 80

# Letters of scripts that put no space after a word: Thai, Lao, Burmese, Khmer, and CJK.
_UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0eff\u1000-\u109f\u1780-\u17d3\u3005-\u3007\u3041-\u30ff"
    "\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
_BREAKS = r"\s、。，；：！？（）［］「」『』【】《》〈〉｡｢｣､،؛؟।။។…—"
_OPENING = r"""(\[<"“„«‹¿¡ـ"""
_CLOSING = r""")\]>"'“”’»›.,;:!?*`"""
_SIGNS = "$£¤¥֏؋৳฿៛\u20a0-\u20c0﷼"
_CODES = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY"
    "|KES|KRW|KWD|MAD|MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|QAR|RMB|RON|RSD|RUB|SAR|SEK|SGD|THB|TRY"
    "|TWD|UAH|USD|VND|ZAR|(?i:eur|usd|gbp|chf|inr|pln)|Rs|Rp|RM|Fr|kr"
)
_CURRENCY = rf"(?:(?:[A-Z]{{1,3}}(?=\$))?[{_SIGNS}]|(?:{_CODES})\.?|S/\.?)"
_CURRENCY_WORDS = "(?i:euros?|dollars?|zł|kč|ft|lei|tl|руб|р|грн|лв|đ|ريال|درهم|جنيه|रुपये)"
# After one of these, or before it, a number is only a part of an amount.
_NUMERALS = "十百千万萬亿億兆拾佰仟割折成分角毛십백천만억조%％‰٪¢¼-¾⅐-⅞"
_SCALES = (
    r"(?i:(?:k|m|b|mm|mn|bn|tn|md|mds|mio|mill?|mln|mld|mrd|tsd|tys|tis|cr|rb|jt|tr|bin|mil[ae]"
    r"|grand|ribu|juta|mii|sto|ezer|elfu|к|млн|млрд|тыс|тис|хил|cents?|pence|percent"
    r"|dozens?|lacs?|lakhs?|crores?|nghìn|ngàn|triệu|trăm|t[ỷỉ]|yüz)(?![^\W\d])"
    r"|hundred|thousand|[mb]il+[ijy]?[oóöõa]+[nr]|millier|milliard|milh[ãõ]|trilli|centim|centav"
    r"|tausend|hundert|duizend|honderd|tus[ei]n|tuhat|tysi|tisíc|тысяч|тисяч|хиляд|мил+и|міль"
    r"|χιλι|εκατ|[أاآ]لا?ف|مليون|ملايين|مليار|هزار|میلی|لاکھ|کروڑ|אלף|אלפי|מי?ליון|सौ|हज|लाख"
    r"|करोड|হাজার|লাখ|কোটি|ร้อย|พัน|หมื่น|แสน|ล้าน)"
)

_JOINER = "[.,'’ ٫٬，、：]"
_DIGITS = re.compile(rf"[0-9]+(?:{_JOINER}[0-9]+)*")
_IN_A_NUMBER = re.compile(rf"[0-9]{_JOINER}?\|{_JOINER}?[0-9]")
_NUMBER = re.compile(
    r"(?P<whole>[0-9]+|[1-9][0-9]{0,2}(?P<gap>[.,'’ ٬，])"
    r"(?:(?:[0-9]{3}(?P=gap))*|(?<![0-9]{3}.)(?:[0-9]{2}(?P=gap))+)[0-9]{3})"
    r"(?:(?!(?P=gap))[.,٫](?P<part>[0-9]+))?"
)
_TWO_READINGS = re.compile(r"[1-9][0-9]{0,2}[.,，][0-9]{3}|[1-9][0-9]{0,3},[0-9]{4}")
# These currencies are written with a decimal point, or have no decimals at all.
_POINTED = "USD|GBP|INR|JPY|CNY|RMB|KRW"
_POINTED_BEFORE = re.compile(rf"(?:(?<![A-Z])\$|US\$|[£¥₹₩]|{_POINTED}|Rs\.?) ?-?\Z")
_POINTED_AFTER = re.compile(rf" ?(?:[円元원]|{_POINTED}|(?i:dollars|rupees|yen)\b)")
_BEFORE_A_NUMBER = re.compile(
    rf"(?:[{_BREAKS}{_OPENING}{_UNSPACED}#]|(?<=[^0-9\s])[:=,]|(?<![0-9])(?=[{_SIGNS}]))"
    rf"['‘*`~]{{0,3}}(?P<minus>[-–]?)(?:{_CURRENCY} ?(?P<after>[-–]?))?\Z"
)
_AFTER_A_NUMBER = re.compile(
    rf"(?:[.,/][-–]{{1,2}})?(?:[{_SIGNS}]|{_CODES}|{_CURRENCY_WORDS})?"
    rf"[{_CLOSING}]{{0,8}}[{_BREAKS}{_UNSPACED}]"
)
_CONTINUES = re.compile(
    rf"(?:[0-9] ?(?:[{_NUMERALS}]|{_SCALES}[^\W\d]{{0,5}}) ?"
    r"|[十百千万萬亿億零]|[0-9][€块塊元点點])\Z"
)
_IS_CONTINUED = re.compile(
    rf"\s?[多余餘几幾]?(?:[{_NUMERALS}]|{_SCALES})|[块塊元点點][0-9零一二两三四五六七八九半]"
)
_EUROS_AND_CENTS = re.compile(r"(?<![€0-9])[0-9]+ ?€ ?[0-9]{2}(?![0-9]|[.,][0-9]| ?€)")


def says(words: str, value: object) -> bool:
    """Whether the words hold the whole value: "eve@a.com" is not in "steve@a.com.au"."""
    if isinstance(value, Decimal | int | float) and not isinstance(value, bool):
        number = Decimal(str(value))
        return number.is_finite() and number in _numbers(words)
    text = str(value.value if isinstance(value, Enum) else value)
    return bool(text.strip()) and any(_holds(each, text) for each in (words, _plain(words)))


@lru_cache(128)
def _plain(words: str) -> str:
    """With ASCII for other digits, full-width forms and spaces, and nothing that is invisible."""
    plain = words.translate({ord(each): _plain_character(each) for each in set(words)})
    return re.sub(" +", " ", plain)


def _plain_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if unicodedata.east_asian_width(character) == "F" and character not in _BREAKS:
        return unicodedata.normalize("NFKC", character)
    return {"Zs": " ", "Cf": ""}.get(category, "-" if character == "−" else character)


@lru_cache(128)
def _numbers(words: str) -> frozenset[Decimal]:
    text = f"\n{_plain(words)}\n"
    return frozenset(n for found in _DIGITS.finditer(text) for n in _read(text, *found.span()))


def _read(text: str, start: int, end: int) -> Iterator[Decimal]:
    if end - start > _LONGEST_NUMBER:
        return
    digits, before = text[start:end], text[max(start - _NEAR, 0) : start]
    if not (lead := _BEFORE_A_NUMBER.search(before)):
        # They end a name or a date, as in "O-1001 50 €". What follows may be a number of its own.
        tail, _, rest = digits.partition(" ")
        if rest and not re.match(r"[0-9]{3}\b", rest) and before[-1] in "-/":
            yield from _read(text, start + len(tail) + 1, end)
        return
    number = _NUMBER.fullmatch(digits)
    if not (number and _AFTER_A_NUMBER.match(text, end)) or _is_part(text, start, end, before):
        return
    whole, part = number["whole"], number["part"] or ""
    if _TWO_READINGS.fullmatch(digits):
        is_pointed = _POINTED_BEFORE.search(before) or _POINTED_AFTER.match(text, end)
        if not (is_pointed and digits[-4] in ",，"):
            return
        whole, part = digits, ""
    sign = "-" if lead["minus"] or lead["after"] or re.search(rf"-{_CURRENCY} \Z", before) else ""
    yield Decimal(f"{sign}{re.sub('[^0-9]', '', whole)}.{part}")


def _is_part(text: str, start: int, end: int, before: str) -> bool:
    """As 5 is of "5 million", of "3万5" and of "20 € 05"."""
    near = max(start - _NEAR, 0)
    split = _EUROS_AND_CENTS.finditer(text, near, end + _NEAR)
    return bool(
        _IS_CONTINUED.match(text, end)
        or _CONTINUES.search(before)
        or any(each.start() < end and start < each.end() for each in split)
    )


def _holds(words: str, text: str) -> bool:
    words = f"\n{words}\n"
    opens, closes = _boundaries(
        "@" in text, *(bool(re.match(f"[{_UNSPACED}]", each)) for each in (text[0], text[-1]))
    )
    is_digits = _DIGITS.fullmatch(text) is not None
    for found in re.finditer(re.escape(text), words):
        start, end = found.span()
        before = words[max(start - _NEAR, 0) : start]
        if not (opens.search(before) and closes.match(words, end)):
            continue
        edges = (f"{before[-2:]}|{text[0]}", f"{text[-1]}|{words[end : end + 2]}")
        is_cut = (is_digits or " " in text) and any(map(_IN_A_NUMBER.search, edges))
        if not (is_cut or (is_digits and _is_part(words, start, end, before))):
            return True
    return False


@lru_cache
def _boundaries(
    is_mail: bool, starts_unspaced: bool, ends_unspaced: bool
) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Where text may begin and end. Within an unspaced script, only punctuation shows that."""
    lists = ",;:" if is_mail else ""
    # An address may have these in it, as "o'brien@a.com" has.
    tags = "" if is_mail else "#$€£"
    left, right = ("" if each else _UNSPACED for each in (starts_unspaced, ends_unspaced))
    opens = rf"(?:[{_BREAKS}{_OPENING}{left}{lists}{tags}]|[{_UNSPACED}][:,'‘])['‘*`]{{0,3}}\Z"
    closes = (
        rf"(?!。[a-z]|\.[{_UNSPACED}])"  # a domain may go on so
        rf"(?:[{_CLOSING}]{{0,8}}[{_BREAKS}{right}{lists}]|[{_CLOSING}]{{1,8}}[{_UNSPACED}])"
    )
    return re.compile(opens), re.compile(closes)
