"""Units of measure: their spellings, and which ones measure the same thing."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from stepmine.tasks.math.tree import UnreadableAnswer

# Dimension -> spellings -> size in the dimension's first unit. Plurals in -s are implied.
_TABLE = {
    "length": {
        "m meter metre 米": "1", "cm centimeter centimetre 厘米": "1/100",
        "km kilometer kilometre 千米 公里": "1000", "mm millimeter millimetre 毫米": "1/1000",
        "dm decimeter decimetre 分米": "1/10",
        "in inch inches": "0.0254", "ft foot feet": "0.3048", "yd yard": "0.9144",
        "mi mile": "1609.344",
    },
    "mass": {
        "g gm gram 克": "1", "kg kilogram kilo 千克 公斤": "1000", "mg milligram": "1/1000",
        "lb pound": "453.59237", "oz ounce": "28.349523125", "ton tonne 吨": "1000000",
    },
    "time": {
        "s sec second 秒": "1", "ms millisecond": "1/1000", "min minute 分钟": "60",
        "h hr hour 小时": "3600", "day 天": "86400", "week wk": "604800", "month": "2629800",
        "year yr": "31557600",
    },
    "volume": {
        "l liter litre 升": "1", "ml milliliter millilitre 毫升": "1/1000",
        "gal gallon": "3.785411784",
        "qt quart": "0.946352946", "pint": "0.473176473", "cup": "0.2365882365",
    },
    "dollar": {"$ dollar usd buck": "1", "cent penny pennies": "1/100"},
    "euro": {"€ euro eur": "1"},
    "sterling": {"£ gbp": "1"},
    "yen": {"¥ yen yuan 元": "1"},
    "percent": {"% percent pct": "1"},
    "degree": {"° deg degree 度": "1"},
    "radian": {"rad radian": "1"},
    "celsius": {"celsius centigrade": "1"},
    "fahrenheit": {"fahrenheit": "1"},
    "joule": {"kj": "1000", "kwh": "3600000", "electronvolt": "1.602176634e-19"},
    "pascal": {"atm": "101325"},
    "unit": {"unit": "1"},
}  # fmt: skip
_UNITS = {
    spelling: (dimension, Fraction(size))
    for dimension, units in _TABLE.items()
    for spellings, size in units.items()
    for spelling in spellings.split()
}
_PREFIXES = {
    "": ("", 0), "p": ("pico", -12), "n": ("nano", -9), "u": ("micro", -6), "m": ("milli", -3),
    "k": ("kilo", 3), "M": ("mega", 6), "G": ("giga", 9),
}  # fmt: skip
# Symbol -> name, and the prefixes that are in use with it.
_SI = {
    "N": ("newton", "umkM"), "J": ("joule", "umkMG"), "W": ("watt", "umkMG"), "V": ("volt", "umk"),
    "A": ("ampere", "num"), "C": ("coulomb", "pnum"), "F": ("farad", "pnum"), "H": ("henry", "um"),
    "T": ("tesla", "um"), "K": ("kelvin", ""), "Pa": ("pascal", "kMG"), "Hz": ("hertz", "kMG"),
    "mol": ("mole", "um"), "Wb": ("weber", "m"), "Ω": ("ohm", "kM"), "ohm": ("ohm", "kM"),
    "m": ("meter", "pnu"), "s": ("second", "nu"), "g": ("gram", "u"), "L": ("liter", "u"),
    "eV": ("electronvolt", "mkMG"),
}  # fmt: skip
_SYMBOLS: dict[str, str] = {}
for _symbol, (_name, _prefixes) in _SI.items():
    for _prefix in ("", *_prefixes):
        _SYMBOLS[_prefix + _symbol] = (_long := _PREFIXES[_prefix][0] + _name)
        _dimension, _size = _UNITS.get(_name, (_name, Fraction(1)))
        _UNITS[_long] = _dimension, _size * Fraction(10) ** _PREFIXES[_prefix][1]
_PHYSICAL = {name for name, _ in _SI.values()}
_PHRASES = {
    "mph": "mi / h", "kph": "km / h", "kmph": "km / h", "cc": "cm ^ 3", "per cent": "%",
    "° c": "celsius", "° f": "fahrenheit", "degrees c": "celsius", "degrees f": "fahrenheit",
    "degrees celsius": "celsius", "degrees fahrenheit": "fahrenheit", "n": "newton", "j": "joule",
}  # fmt: skip
_POWERS_BEFORE = {"square": 2, "sq": 2, "cubic": 3, "cu": 3, "平方": 2, "立方": 3}
_GLUED_POWER = re.compile(r"^(?:[平立]方(?=.)|(?:square|cubic)(?=..))")
_POWERS_AFTER = {"squared": 2, "cubed": 3}

MULTIPLIERS = {
    "dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9,
    "trillion": 10**12, "百": 100, "千": 10**3, "万": 10**4, "十万": 10**5, "百万": 10**6,
    "千万": 10**7, "亿": 10**8, "万亿": 10**12,
}  # fmt: skip

PARTS = (
    r"half|halves|thirds?"
    r"|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|\w+teen|hundred|thousand)ths?"
)
HEDGES = re.compile(
    r"\b(?:not|no|never|cannot|neither|nor|except|unless|if|or|maybe|perhaps|least|most|than|over"
    r"|under|above|below|between|wrong|incorrect|invalid|error|failed|step|plus|minus|negative"
    rf"|divided|root|sqrt|pi|power|factorial|squared|cubed|twice|double|{PARTS}|tens|mod"
    r"|modulo|base|sine?|cos(?:ine)?|tan(?:gent)?|log|ln|up to)\b|n't"
    r"|[不非的多余半负]|成$|以[上下内]|至少|左右|[平立次]方$",
    re.IGNORECASE,
)
"""Words that change or qualify a number beside them, as in `at least 5` or `5 squared`."""


class Measure(NamedTuple):
    dimensions: tuple[tuple[str, int], ...]
    size: Fraction


def is_unit(word: str) -> bool:
    return _look_up(word.lower()) is not None or word.lower() in _PHRASES


def is_symbol(word: str) -> bool:
    """Whether it is an SI symbol, in which case matters: `mW` is not `MW`."""
    return word in _SYMBOLS or word == "kWh"


def is_spelt(unit: str) -> bool:
    """Whether a text such as `km/h` or `N m^2` holds nothing but units."""
    words = re.findall(r"[^\W\d_]+|[%°]", unit)
    named = [word for word in words if word not in _POWERS_BEFORE]
    if not named or "-" in re.sub(r"-\d", "", unit):
        return False
    return all(is_symbol(word) or (is_unit(word) and word not in tuple("njMGS")) for word in named)


def spelling(word: str, previous: str) -> str:
    """A unit's word in lower case, which makes an SI symbol its name."""
    if previous.startswith(("°", "deg")) or (word.islower() and is_unit(word)):
        return word.lower()
    return _SYMBOLS.get(word) or _GLUED_POWER.sub(r"\g<0> ", word.lower())


def is_physical(unit: Measure) -> bool:
    """Whether it is one of science, in which programs calculate without prefixes."""
    return unit.size <= Fraction(1, 10**6) or any(name in _PHYSICAL for name, _ in unit.dimensions)


def checked(unit: str) -> str:
    """Return the words after a number if they are a unit or a noun that leaves its value alone."""
    if measure(unit) is None and (HEDGES.search(unit) or len(unit.split()) > 6):
        raise UnreadableAnswer("the words after its number may change what it means")
    return unit


def factor(unit: str) -> Fraction:
    """What `%` or `million` does to the number before it; 1 for any other unit."""
    if measure(unit) == measure("%"):
        return Fraction(1, 100)
    return Fraction(MULTIPLIERS.get(unit.partition(" ")[0].removesuffix("s"), 1))


@lru_cache(maxsize=1024)
def measure(unit: str) -> Measure | None:
    """Read `square feet`, `km / h` or `cm ^ 2 of paper`. None for a noun such as `apples`."""
    words = _PHRASES.get(unit, unit).split()
    found: list[tuple[str, Fraction, int]] = []
    power = sign = 1
    while words:
        word = words.pop(0)
        if word in ("/", "per"):
            sign = -1
        elif word in _POWERS_BEFORE:
            power = _POWERS_BEFORE[word]
        elif found and (word in _POWERS_AFTER or (word == "^" and words)):
            dimension, size, earlier = found.pop()
            found.append(
                (dimension, size, earlier * (_POWERS_AFTER.get(word) or int(words.pop(0))))
            )
        elif (known := _look_up(word)) and not (word == "in" and words[:1] in (["total"], ["all"])):
            found.append((*known, power * sign))
            power = 1
        elif HEDGES.search(" ".join([word, *words])):
            return None
        else:
            break
    if not found or any(abs(exponent) > 9 for _, _, exponent in found):
        return None
    total = Fraction(1)
    for _, size, exponent in found:
        total *= size**exponent
    return Measure(tuple(sorted((name, exponent) for name, _, exponent in found)), total)


def _look_up(word: str) -> tuple[str, Fraction] | None:
    return _UNITS.get(word) or (_UNITS.get(word.removesuffix("s")) if len(word) > 2 else None)
