"""Makes matplotlib draw users' text as it is."""

from collections.abc import Iterable
from functools import cache

from matplotlib import font_manager
from matplotlib.text import Text


def literal(text: str) -> str:
    """Dollars would start a formula, and a leading underscore would hide a legend's entry."""
    return "\N{ZERO WIDTH SPACE}" * text.startswith("_") + text.replace("$", r"\$")


@cache
def _characters(path: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # removed or damaged since matplotlib listed it
        return frozenset()


def set_fonts(texts: Iterable[Text]) -> None:
    """Keeps TeX away from some texts, and adds installed fonts for the characters that theirs lacks."""
    for text in texts:
        text.set_usetex(False)
        if text.get_text().isascii():
            continue
        missing = set(map(ord, text.get_text())) - _characters(
            font_manager.findfont(text.get_fontproperties())
        )
        families = list(text.get_fontfamily())
        for font in font_manager.fontManager.ttflist:
            # The last resort has a box for every character.
            usable = missing and font.style == "normal" and not font.name.startswith("Last Resort")
            if usable and font.weight in (400, "normal") and (found := missing & _characters(font.fname)):
                families.append(font.name)
                missing -= found
        text.set_fontfamily(families)
