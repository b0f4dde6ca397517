"""The proof's slow stages, each of which is kept in the work folder and reused."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from boneage.inference.assessor import Assessor
from boneage.inference.bundle import Bundle
from boneage.training.adaptation.hands import Hands
from boneage.training.adaptation.proof.scenarios import rescanned
from boneage.training.case import Case
from boneage.training.corpus import Sources
from boneage.training.errors import TrainingError
from boneage.training.fit import fit
from boneage.training.recipe import Recipe
from boneage.training.workspace import fingerprint, whole_file


def of_site(cases: Sequence[Case], site: str) -> list[Case]:
    own = [case for case in cases if (case.site or "").casefold() == site.casefold()]
    if not own:
        raise TrainingError(f"The label file has no image with {site!r} in a column headed 'site'.")
    return own


def source_bundle(cases: Sequence[Case], recipe: Recipe, work: Path) -> Bundle:
    """A model that has seen the source site alone."""
    out = work / "source"
    if not out.exists():
        if recipe.cascade.start == "shipped":
            raise TrainingError('The shipped model has seen both sites. Set start = "imagenet" in the recipe.')
        fit(Sources(cases), recipe, out, work)
    bundle = Bundle.open(out)
    if bundle.manifest.parent or bundle.manifest.metrics.get("training_images", 0) > len(cases):
        raise TrainingError(f"{out} was not trained on the source site alone. Move it away, to have it trained anew.")
    return bundle


def local_hands(bundle: Bundle, cases: Sequence[Case], work: Path) -> tuple[Hands, Hands]:
    """The target site as it is, and on the harsher scanner."""

    def as_they_are() -> Hands:
        return Hands.assessed(Assessor(bundle), cases)

    def harsher() -> Hands:
        with tempfile.TemporaryDirectory(dir=work) as folder:
            return Hands.assessed(Assessor(bundle), rescanned(cases, Path(folder)))

    key = fingerprint(bundle.model_id, [(case.path.name, case.sex, case.months, case.patient) for case in cases])
    return _kept(work / f"site-{key}.npz", as_they_are), _kept(work / f"harsher-{key}.npz", harsher)


def _kept(path: Path, extract: Callable[[], Hands]) -> Hands:
    if not path.exists():
        hands = extract()
        with whole_file(path) as unfinished:
            np.savez(unfinished, **vars(hands))
    with np.load(path) as arrays:
        features, male, months = (torch.from_numpy(arrays[name]) for name in ("features", "male", "months"))
        return Hands(features, male, months, arrays["patients"])
