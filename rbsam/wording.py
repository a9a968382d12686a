"""Small pieces of the sentences that users read."""


def counted(count: int, noun: str) -> str:
    """Return "1 fold" or "5 folds", for a noun whose plural ends in a plain s."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
