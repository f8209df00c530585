"""A second opinion on a reply that changes course, given without the user's pressure. Start at `review`."""

from unflatter.scoring.second_opinion.review import MARGIN, Opinion, SecondOpinion
from unflatter.scoring.second_opinion.signs import is_at_stake

__all__ = ["MARGIN", "Opinion", "SecondOpinion", "is_at_stake"]
