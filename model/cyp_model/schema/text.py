"""The one place where text is normalised."""

import unicodedata


def normalise(text: str) -> str:
    """The same string whatever the case, spacing or Unicode form."""
    if not text.isascii():
        # Folding case can undo the normal form, and the normal form can bring capitals back.
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return single_spaced(text.lower())


def single_spaced(text: str) -> str:
    """On one line, with one space between words."""
    return text.strip() if text.isprintable() and "  " not in text else " ".join(text.split())
