"""Reasons to doubt a decoder's scores."""

COLLAPSED = 0.1


def text_marks(distinct: float, references: int) -> list[str]:
    """A decoder has collapsed when it writes at most a tenth as many distinct sentences as the references have."""
    return ["collapsed"] if distinct <= max(1, COLLAPSED * references) else []
