"""Source hands of the same sex and predicted age as local ones.

Set against these, and not against the whole source, a site differs by its scanner and no longer by its mix of ages.
"""

import torch
from torch import Tensor

PEERS = 8
_SEXES_APART_MONTHS = 1000


def peers_of(months: Tensor, male: Tensor, source_months: Tensor, source_male: Tensor) -> Tensor:
    """[hands, peers] rows of the source: as many just below each hand's predicted age as just above."""
    ranked, rows = (source_months + _SEXES_APART_MONTHS * source_male[:, 0]).sort()
    wanted = months + _SEXES_APART_MONTHS * male[:, 0]
    girls = int((source_male < 0.5).sum())
    boy = male > 0.5
    first, last = torch.where(boy, girls, 0), torch.where(boy, len(ranked), girls) - 1
    around = torch.searchsorted(ranked, wanted)[:, None] + torch.arange(-PEERS // 2, PEERS // 2)
    return rows[around.maximum(first).minimum(last).clamp(0, len(ranked) - 1)]
