"""Counts as the commands print them."""


def counted(count: int, plural: str) -> str:
    """Such as "1,200 queries" or "1 query"."""
    if count != 1:
        return f"{count:,} {plural}"
    if plural.endswith("ies"):
        return f"1 {plural.removesuffix('ies')}y"
    return f"1 {plural.removesuffix('s')}"
