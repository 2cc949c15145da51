"""Identifiers for the user's names, which may be any text."""

import json
import re
import unicodedata
from collections.abc import Hashable, Iterable

_LONGEST = 60  # characters, so that a name leaves room on a line for the code around it
_STAN_ENDINGS = ("_lupdf", "_lupmf")  # which it keeps for unnormalised densities


def identifier(name: str) -> str:
    """Return the nearest name that Python, R and Stan can all read: ``σ é`` is ``sigma_e``."""
    decomposed = unicodedata.normalize("NFKD", name)
    latin = "".join(_transliterated(letter) for letter in decomposed)
    words = re.findall("[A-Za-z0-9]+", latin)
    text = "_".join(words)[:_LONGEST].rstrip("_")
    if text.endswith(_STAN_ENDINGS):
        text += "_"
    return text if text[:1].isalpha() else f"x{text}"


def _transliterated(letter: str) -> str:
    """Spell out a Greek letter, and drop an accent."""
    if unicodedata.combining(letter):
        return ""
    title = unicodedata.name(letter, "")
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (?:FINAL )?(\w+)", title)
    if greek is None:
        return letter
    word = greek[2].lower().replace("lamda", "lambda")  # Unicode's spelling has no b
    return word if greek[1] == "SMALL" else word.title()


def quoted(name: str) -> str:
    """Return a name in quotes and on one line, fit for a comment or a Python string."""
    return json.dumps(name, ensure_ascii=not name.isprintable())


class Names:
    """Gives each thing an identifier of its own, as near to the one wanted as is free.

    Parameters
    ----------
    reserved
        The words that must not be given out, such as the language's keywords.
    ending
        What to add to every identifier.
    """

    def __init__(self, reserved: Iterable[str], ending: str = "") -> None:
        self._ending = ending
        self._reserved = set(reserved)
        self._given: dict[Hashable, str] = {}
        self._taken: set[str] = set()

    def __contains__(self, thing: Hashable) -> bool:
        return thing in self._given

    def __getitem__(self, thing: Hashable) -> str:
        return self._given[thing]

    def give(self, thing: Hashable, wanted: str) -> str:
        """Return the identifier of ``thing``, choosing one the first time that it is asked for."""
        if thing in self._given:
            return self._given[thing]
        stem = identifier(wanted)
        name = f"{stem}_" if stem in self._reserved else stem + self._ending
        count = 1
        while name in self._taken or name in self._reserved:
            count += 1
            name = f"{stem}_{count}{self._ending}"
        self._given[thing] = name
        self._taken.add(name)
        return name
