"""From labelled radiographs to a calibrated bundle."""

from pathlib import Path

import numpy as np

from boneage.inference.bundle import DETECTOR_GRAPH, DETECTOR_PROBE, Bundle, SourceFeatures
from boneage.inference.manifest import Calibration, Manifest
from boneage.inference.radiograph import Sex
from boneage.training import export, probe
from boneage.training.calibration import interval_factor
from boneage.training.cascade.network import Cascade
from boneage.training.cascade.train import check_start, estimates, train_cascade
from boneage.training.corpus import Corpus, Sources, prepare
from boneage.training.devices import rank
from boneage.training.errors import TrainingError
from boneage.training.recipe import Recipe

_SOURCE_FEATURES = 2000


def fit(sources: Sources, recipe: Recipe, out: Path, work: Path) -> None:
    """Each stage that `work` holds already is skipped, and one that was cut short resumes."""
    export.check_vacant(out)
    check_start(recipe.cascade, recipe.preprocessing)
    corpus = prepare(sources, recipe, work)
    network = train_cascade(corpus.training + corpus.other_hands, corpus.not_hands, recipe, work)
    if rank() == 0:
        write_bundle(corpus, network, recipe, out)


def write_bundle(corpus: Corpus, network: Cascade, recipe: Recipe, out: Path) -> None:
    random = np.random.default_rng(recipe.seed)
    shuffled = [corpus.training[index] for index in random.permutation(len(corpus.training))]
    hands = corpus.held_out + shuffled[: max(_SOURCE_FEATURES - len(corpus.held_out), 0)]
    answers = list(estimates(network, hands, recipe.preprocessing, "Calibrating"))
    read = [
        (answer.months - hand.months, answer.spread)
        for hand, answer in zip(corpus.held_out, answers, strict=False)
        if hand.months is not None and answer.whole >= recipe.limits.whole_score
    ]
    if len(read) < len(corpus.held_out) / 2:
        raise TrainingError("The network refuses most of the held-out hands. Train it for more epochs.")
    errors, spreads = np.transpose(read)
    shipped = Bundle.open() if corpus.detector is None or recipe.cascade.start == "shipped" else None
    manifest = Manifest(
        name=recipe.name,
        scale=recipe.scale,
        detector_px=shipped.manifest.detector_px if shipped and corpus.detector is None else recipe.detector.side_px,
        preprocessing=recipe.preprocessing,
        architecture=recipe.cascade.architecture,
        calibration=Calibration(interval_factor=interval_factor(errors, spreads)),
        limits=recipe.limits,
        # Weights that are carried over bring their terms along.
        provenance=recipe.provenance.after(shipped.manifest.provenance) if shipped else recipe.provenance,
        parent=shipped.model_id if shipped and recipe.cascade.start == "shipped" else None,
        metrics={
            "training_images": len(corpus.training),
            "calibration_images": len(read),
            "calibration_mae_months": round(float(np.abs(errors).mean()), 2),
        },
    )
    with export.new_bundle(out, manifest) as folder:
        if corpus.detector is not None:
            export.write_detector(folder, corpus.detector, probe.for_detector(manifest.detector_px))
        elif shipped:
            export.copy_files(shipped, folder, DETECTOR_GRAPH, DETECTOR_PROBE)
        export.write_cascade(folder, network, probe.for_cascade(recipe.preprocessing))
        source = SourceFeatures(
            np.stack([answer.features for answer in answers]),
            np.array([hand.months for hand in hands], np.float32),
            np.array([hand.sex is Sex.MALE for hand in hands], np.float32),
        )
        export.write_source_features(folder, SourceFeatures(*(part[:_SOURCE_FEATURES] for part in source)))
