"""Turning the text of `Dataset.search` into an expression of FTS5: see "Queries" in spec/search.md."""

import re
from typing import NamedTuple

from recordfmt.format.words import spaced_words

# What stands in straight or curly double quotes, or else a run of characters up to a space or such a pair.
_QUOTED = '["“”„][^"“”„]*["“”„]'
_TERM = re.compile(rf"{_QUOTED}\*?|(?:(?!{_QUOTED})\S)+")


class Phrase(NamedTuple):
    """Words that must follow each other. If it `is_prefix`, the last stands for any word that starts with it."""

    words: tuple[str, ...]
    is_prefix: bool


class WordQuery(NamedTuple):
    """The phrases of a user's text, all of which a row must have."""

    phrases: tuple[Phrase, ...]

    @classmethod
    def parse(cls, text: str) -> "WordQuery":
        """Return the query for any text. Only its words, quotes and stars count."""
        phrases = (
            Phrase(tuple(spaced_words(term).split()), term.rstrip('"“”„').endswith("*")) for term in _TERM.findall(text)
        )
        return cls(tuple(dict.fromkeys(phrase for phrase in phrases if phrase.words)))

    @property
    def expression(self) -> str:
        """The right side of `MATCH`. No word has a quote in it, so none can be taken for an operator."""
        return " ".join(f'"{" ".join(words)}"{"*" if is_prefix else ""}' for words, is_prefix in self.phrases)

    @property
    def has_prefix(self) -> bool:
        """Whether any phrase ends in a prefix."""
        return any(phrase.is_prefix for phrase in self.phrases)

    def whole_words(self) -> set[str]:
        """Return the words that every matching row has."""
        return {word for words, is_prefix in self.phrases for word in (words[:-1] if is_prefix else words)}
