"""One result for an image, however many hands lie on it. A parent's hand must never give a child's age."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from boneage.inference.assessment import Assessment
from boneage.inference.conclusion import refuse
from boneage.inference.refusal import Reason, Refusal

_MOST_GAP_MONTHS = 12
_MOST_SIZE_RATIO = 1.2


class HandResult(NamedTuple):
    result: Assessment | Refusal
    size_px: float
    """The longest side of its box."""
    thumb_left: bool = False


def differ_in_size(sizes_px: Sequence[float]) -> bool:
    return max(sizes_px) > _MOST_SIZE_RATIO * min(sizes_px)


def one_result(hands: Sequence[HandResult]) -> Assessment | Refusal:
    """`hands` has the clearest first."""
    # The standards are of left hands, whose thumb is on the right in the usual view.
    ranked = sorted(hands, key=lambda hand: hand.thumb_left)
    read = [(hand.result, hand.size_px) for hand in ranked if isinstance(hand.result, Assessment)]
    if not read:
        return hands[0].result
    (chosen, size_px), ages = read[0], [assessment.bone_age_months for assessment, _ in read]
    unread_sizes = [hand.size_px for hand in hands if isinstance(hand.result, Refusal)]
    strangers = any(differ_in_size((size_px, other)) for other in unread_sizes)
    if strangers or max(ages) - min(ages) > _MOST_GAP_MONTHS:
        return refuse(Reason.CONFLICTING_HANDS)
    return replace(chosen, hands_seen=len(hands), other_hands_months=tuple(ages[1:]))
