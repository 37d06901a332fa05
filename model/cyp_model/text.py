"""The one place where text is normalised."""

import re
import unicodedata


def normalise(text: str) -> str:
    """The same string whatever the case, spacing or Unicode form."""
    if not text.isascii():
        # Folding case can undo the normal form, and the normal form can bring capitals back.
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return " ".join(text.lower().split())


def words(text: str) -> list[str]:
    return re.findall(r"\w+", normalise(text))
