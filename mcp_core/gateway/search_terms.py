"""Turns names, descriptions and queries into the terms that a search compares, in any script."""

import functools
import re
import unicodedata
from typing import Any

STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be because been before being both but by can could d
    did do does doing each for from had has have he her here him his how i if in into is it its just like ll
    m may me might more most much must my need no nor not of on only or other our please re s shall she
    should so some such t than that the their them then there these they this those through to too us ve
    very want was we were what when where whether which while who whom whose why will with would you
    your""".split()  # noqa: SIM905
)
"""English words that say nothing of what a tool does."""

_LANGUAGES = {
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "CYRILLIC": "russian",
    "DEVANAGARI": "hindi",
    "GREEK": "greek",
    "LATIN": "english",
    "TAMIL": "tamil",
}
"""The stemmer for each script, by the first word of its letters' Unicode names."""
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af]+)"
)
"""Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean, where a space does not end each word."""
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670]")
"""Accents, and the vowel signs of Hebrew and Arabic, which people leave out as often as they type them."""
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[A-Za-z])(?=\d)|(?<=\d)(?=[A-Za-z])")
_BEGINNING = 4
_LONGEST_WORD = 64


class Terms:
    """Splits texts into terms. A stemmer is not thread-safe, so each index has its own."""

    def __init__(self) -> None:
        self._stemmers: dict[str, Any] = {}
        self._of_word = functools.lru_cache(1 << 15)(self._split_word)

    def of(self, words: list[str]) -> list[str]:
        return [term for word in words for term in self._of_word(word[:_LONGEST_WORD])]

    def _split_word(self, word: str) -> tuple[str, ...]:
        """`GitHub` is found by `github` and by `hub`.

        A word also counts by its first letters, which finds its other forms in any language.
        """
        if _UNSPACED.match(word):
            pairs = [word[at : at + 2] for at in range(len(word) - 1)]
            return (*pairs, *(letter for letter in word if letter >= "\u3400" or not pairs))
        parts = dict.fromkeys(part.casefold() for part in (word, *_HUMP.split(word)))
        beginnings = (_plain(part)[:_BEGINNING] + "-" for part in parts if len(part) >= _BEGINNING)
        return (*(_plain(self._stem(part)) for part in parts), *dict.fromkeys(beginnings))

    def _stem(self, word: str) -> str:
        language = _LANGUAGES.get(unicodedata.name(word[0], "").partition(" ")[0])
        if language is None or (new_stemmer := _stemmer_factory()) is None:
            return word
        if language not in self._stemmers:
            self._stemmers[language] = new_stemmer(language)
        return str(self._stemmers[language].stemWord(word))


def words_of(text: str) -> list[str]:
    """Runs of letters, digits and marks. The `\\w` of `re` would cut a Hindi word at each vowel sign."""
    if not text.isascii():
        text = _UNSPACED.sub(r" \1 ", unicodedata.normalize("NFKC", text))
    return text.translate({ord(each): " " for each in set(text) if _separates(each)}).split()


@functools.lru_cache(1 << 12)
def _separates(character: str) -> bool:
    return unicodedata.category(character)[0] not in "LMN"


def _plain(word: str) -> str:
    return word if word.isascii() else _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", word))


@functools.cache
def _stemmer_factory() -> Any:
    """From the `search` extra, or None."""
    try:
        from snowballstemmer import stemmer  # type: ignore[import-untyped]
    except ImportError:
        return None
    return stemmer
