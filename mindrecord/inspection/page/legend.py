"""The colours of classes."""

import colorsys

Colour = tuple[int, int, int]

_PALETTE = ("3b6df0", "e8467c", "0fa573", "e98a0b", "8b5cf6", "0aa2c0", "d9482b", "6b9a13")


class Legend(dict[str, Colour]):
    """A colour for each class name, the same in every split and field."""

    def __missing__(self, name: str) -> Colour:
        if len(self) < len(_PALETTE):
            red, green, blue = bytes.fromhex(_PALETTE[len(self)])
        else:  # Steps of the golden ratio keep neighbours far apart.
            shares = colorsys.hls_to_rgb(len(self) * 0.618 % 1, 0.42 + len(self) % 3 * 0.05, 0.7)
            red, green, blue = (round(255 * share) for share in shares)
        self[name] = red, green, blue
        return self[name]
