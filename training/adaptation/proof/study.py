"""The whole proof, from the hands' features to its tables."""

from collections.abc import Iterator

from boneage.training.adaptation.hands import Hands
from boneage.training.adaptation.model import Model
from boneage.training.adaptation.proof import tables
from boneage.training.adaptation.proof.runs import WITH_LABELS, halves, run
from boneage.training.adaptation.proof.scenarios import CLINICS, READERS_HIGH_MONTHS, read_high


def study(parent: Model, source: Hands, site: Hands, harsher: Hands, seeds: int) -> Iterator[str]:
    scenarios = {
        "The other site": site,
        "A harsher scanner": harsher,
        f"Readers who run {READERS_HIGH_MONTHS} months high": read_high(site),
    }
    for title, hands in scenarios.items():
        yield from tables.accuracy(title, run(title, parent, source, *halves(hands), seeds, WITH_LABELS))
    # On the source's own scanner there is nothing to correct, so a pull cannot hide behind a bias that it cancels.
    kept, lent = source[::2], source[1::2]
    scanners = {"same scanner": (kept, lent), "other site": (source, site), "harsher scanner": (source, harsher)}
    clinics = {}
    for clinic, patients_of in CLINICS.items():
        for scanner, (known, hands) in scanners.items():
            title = f"{clinic}, {scanner}"
            local, scored = map(patients_of, halves(hands))
            clinics[title] = run(title, parent, known, local, scored, seeds, ())
    yield from tables.safety(clinics)
