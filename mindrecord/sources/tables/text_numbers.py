"""Whether a number that is written out survives as a float."""

import json
from decimal import Decimal

#: Up to here, a float holds every integer.
MAX_WHOLE_FLOAT = 2**53
#: A float of ordinary size keeps this many digits, whichever they are.
SAFE_DIGITS = 15


def float_holds(text: str) -> bool:
    """Whether the nearest float prints as this number, at its shortest or to as many digits."""
    number = float(text)
    if (len(text) <= SAFE_DIGITS and 1e-300 < abs(number) < 1e300) or repr(number) == text:
        return True
    try:
        exact = Decimal(text)
    except ArithmeticError:
        return False
    places = len(exact.as_tuple().digits) - 1
    return exact in (Decimal(repr(number)), Decimal(f"{number:.{places}e}"))


def _exact(text: str) -> float | Decimal:
    return float(text) if float_holds(text) else Decimal(text)


#: A number that a float would round stays a Decimal, which a ``json`` field then refuses.
parse_json = json.JSONDecoder(parse_float=_exact).decode
