"""The one place where text is normalised."""

import unicodedata


def normalise(text: str) -> str:
    """The same string whatever the case, spacing or Unicode form."""
    if not text.isascii():
        # Folding case can undo the normal form, and the normal form can bring capitals back.
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    text = text.lower()
    return text.strip() if text.isprintable() and "  " not in text else " ".join(text.split())


def words(text: str) -> list[str]:
    """The words as features see them. For many texts, `tokenise_all` is quicker."""
    from cyp_model.features.tokens import tokenise_all  # Normalising alone does not need Numba.
    from cyp_model.hashing import pack_texts

    data, starts = pack_texts([normalise(text)])
    _, tokens = tokenise_all(data, starts)
    return [
        data[start:end].tobytes().decode(errors="replace") for start, end in zip(*tokens[1:], strict=True)
    ]
