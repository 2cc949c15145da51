"""Identifiers for the user's names, which may be any text."""

import json
import re
import unicodedata
from collections.abc import Hashable, Iterable


def identifier(name: str) -> str:
    """Return the nearest name that Python, R and Stan can all read: ``σ é`` is ``sigma_e``."""
    letters = []
    for letter in unicodedata.normalize("NFKD", name):
        title = unicodedata.name(letter, "")
        if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (?:FINAL )?(\w+)", title):
            word = greek[2].lower().replace("lamda", "lambda")
            letters.append(word if greek[1] == "SMALL" else word.title())
        elif not unicodedata.combining(letter):
            letters.append(letter)
    text = "_".join(re.findall("[A-Za-z0-9]+", "".join(letters)))[:60].rstrip("_")
    return text if text[:1].isalpha() else f"x{text}"


def quoted(name: str) -> str:
    """Return a name in quotes and on one line, fit for a comment or a Python string."""
    return json.dumps(name, ensure_ascii=not name.isprintable())


class Names:
    """Gives each thing an identifier of its own, as near to the one wanted as is free."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._reserved = set(reserved)
        self._given: dict[Hashable, str] = {}
        self._taken: set[str] = set()

    def __contains__(self, thing: Hashable) -> bool:
        return thing in self._given

    def __getitem__(self, thing: Hashable) -> str:
        return self._given[thing]

    def give(self, thing: Hashable, wanted: str) -> str:
        if thing not in self._given:
            stem = identifier(wanted)
            name, count = stem + "_" * (stem in self._reserved), 1
            while name in self._taken or name in self._reserved:
                count += 1
                name = f"{stem}_{count}"
            self._given[thing] = name
            self._taken.add(name)
        return self._given[thing]
