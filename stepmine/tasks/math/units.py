"""Units of measure: their spellings, and which ones measure the same thing."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from stepmine.tasks.math.tree import UnreadableAnswer

# Dimension -> spellings -> size in the dimension's first unit. Plurals in -s are implied.
_TABLE = {
    "length": {
        "m meter metre": "1", "cm centimeter centimetre": "1/100", "km kilometer kilometre": "1000",
        "mm millimeter millimetre": "1/1000", "dm decimeter decimetre": "1/10",
        "in inch inches": "0.0254", "ft foot feet": "0.3048", "yd yard": "0.9144",
        "mi mile": "1609.344",
    },
    "mass": {
        "g gm gram": "1", "kg kilogram kilo": "1000", "mg milligram": "1/1000",
        "lb pound": "453.59237", "oz ounce": "28.349523125", "ton tonne": "1000000",
    },
    "time": {
        "s sec second": "1", "ms millisecond": "1/1000", "min minute": "60", "h hr hour": "3600",
        "day": "86400", "week wk": "604800", "month": "2629800", "year yr": "31557600",
    },
    "volume": {
        "l liter litre": "1", "ml milliliter millilitre": "1/1000", "gal gallon": "3.785411784",
        "qt quart": "0.946352946", "pint": "0.473176473", "cup": "0.2365882365",
    },
    "dollar": {"$ dollar usd buck": "1", "cent penny pennies": "1/100"},
    "euro": {"€ euro eur": "1"},
    "sterling": {"£ gbp": "1"},
    "yen": {"¥ yen yuan": "1"},
    "percent": {"% percent pct": "1"},
    "degree": {"° deg degree": "1"},
    "radian": {"rad radian": "1"},
    "celsius": {"celsius centigrade": "1"},
    "fahrenheit": {"fahrenheit": "1"},
    "force": {"newton": "1"},
    "energy": {"joule": "1", "kj kilojoule": "1000"},
    "unit": {"unit": "1"},
}  # fmt: skip
_UNITS = {
    spelling: (dimension, Fraction(size))
    for dimension, units in _TABLE.items()
    for spellings, size in units.items()
    for spelling in spellings.split()
}
_PHRASES = {
    "mph": "mi / h", "kph": "km / h", "kmph": "km / h", "cc": "cm ^ 3", "per cent": "%",
    "° c": "celsius", "° f": "fahrenheit", "degrees c": "celsius", "degrees f": "fahrenheit",
    "degrees celsius": "celsius", "degrees fahrenheit": "fahrenheit", "n": "newton", "j": "joule",
}  # fmt: skip
_POWERS_BEFORE = {"square": 2, "sq": 2, "cubic": 3, "cu": 3}
_POWERS_AFTER = {"squared": 2, "cubed": 3}

MULTIPLIERS = {
    "dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9,
    "trillion": 10**12,
}  # fmt: skip

HEDGES = re.compile(
    r"\b(?:not|no|never|cannot|neither|nor|except|unless|if|or|maybe|perhaps|least|most|than|over"
    r"|under|above|below|between|wrong|incorrect|invalid|error|failed|step|plus|minus|negative"
    r"|divided|root|sqrt|pi|power|factorial|squared|cubed|twice|double|half|halves|thirds?"
    r"|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|\w+teen|hundred|thousand)ths?|tens|mod"
    r"|modulo|base|sine?|cos(?:ine)?|tan(?:gent)?|log|ln|up to)\b|n't",
    re.IGNORECASE,
)
"""Words that change or qualify a number beside them, as in `at least 5` or `5 squared`."""


class Measure(NamedTuple):
    dimensions: tuple[tuple[str, int], ...]
    size: Fraction


def is_unit(word: str) -> bool:
    return _look_up(word.lower()) is not None or word.lower() in _PHRASES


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
