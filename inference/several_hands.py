"""One result for an image, however many hands lie on it. A parent's hand must never give a child's age."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from boneage.inference.assessment import Assessment
from boneage.inference.conclusion import refuse
from boneage.inference.refusal import Reason, Refusal

_USUAL_GAP_MONTHS = 5
_MOST_GAP_MONTHS = 12
_MOST_SIZE_RATIO = 1.2


class HandResult(NamedTuple):
    result: Assessment | Refusal
    size_px: float
    thumb_left: bool = False


def differ_in_size(sizes_px: Sequence[float]) -> bool:
    return max(sizes_px) > _MOST_SIZE_RATIO * min(sizes_px)


def one_result(hands: Sequence[HandResult]) -> Assessment | Refusal:
    """`hands` has the clearest first."""
    read = [(hand.result, hand) for hand in hands if isinstance(hand.result, Assessment)]
    if not read:
        return hands[0].result
    youngest = min(assessment.bone_age_months for assessment, _ in read)
    gaps = [assessment.bone_age_months - youngest for assessment, _ in read]
    if max(gaps) > _MOST_GAP_MONTHS or differ_in_size([hand.size_px for hand in hands]):
        return refuse(Reason.CONFLICTING_HANDS)
    # The standards are of left hands, whose thumb is on the right in the usual view. But a hand that is clearly the
    # older may be a parent's, beside a teenager's.
    read.sort(key=lambda each: (each[0].bone_age_months > youngest + _USUAL_GAP_MONTHS, each[1].thumb_left))
    chosen, *others = (assessment for assessment, _ in read)
    return replace(chosen, hands_seen=len(hands), other_hands_months=tuple(other.bone_age_months for other in others))
