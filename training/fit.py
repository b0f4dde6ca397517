"""From labelled radiographs to a calibrated bundle."""

from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boneage.inference.bundle import DETECTOR_GRAPH, DETECTOR_PROBE, Bundle, SourceFeatures
from boneage.inference.cascade import Estimate
from boneage.inference.manifest import Calibration, Manifest, Preprocessing
from boneage.inference.radiograph import Sex
from boneage.training import export, probe
from boneage.training.calibration import FEWEST_TO_NARROW, interval_factor
from boneage.training.cascade.network import Cascade
from boneage.training.cascade.samples import Located
from boneage.training.cascade.train import check_start, estimates, train_cascade
from boneage.training.corpus import Corpus, Sources, prepare
from boneage.training.devices import rank
from boneage.training.errors import TrainingError
from boneage.training.held_out import HeldOut
from boneage.training.readers import AS_THEY_ARE, Lines, before_the_line, readers_lines
from boneage.training.recipe import Recipe

_SOURCE_FEATURES = 2000


def check(recipe: Recipe, out: Path) -> None:
    """What can be known before any image is read."""
    export.check_destination(out)
    check_start(recipe.cascade, recipe.preprocessing)


def fit(sources: Sources, recipe: Recipe, out: Path, work: Path) -> None:
    """Each stage that `work` holds already is skipped, and one that was cut short resumes."""
    check(recipe, out)
    parent = Bundle.open() if recipe.cascade.start == "shipped" else None
    corpus = prepare(sources, recipe, work)
    lines = readers_lines(parent, corpus.training, recipe.limits, work) if parent else AS_THEY_ARE
    hands = [before_the_line(hand, lines) for hand in corpus.training]
    network = train_cascade(hands + corpus.other_hands, corpus.not_hands, recipe, work)
    if rank() == 0:
        _write_bundle(corpus, _calibrate(network, lines, corpus.held_out, recipe, parent), recipe, parent, out)


class _Calibrated(NamedTuple):
    network: Cascade
    preprocessing: Preprocessing
    calibration: Calibration
    answers: list[Estimate]
    """For each held-out hand."""
    metrics: dict[str, Any]


def _calibrate(
    network: Cascade, lines: Lines, hands: list[Located], recipe: Recipe, parent: Bundle | None
) -> _Calibrated:
    """A network that training made clearly worse gives way to the parent's."""
    preprocessing = recipe.preprocessing
    answers = list(estimates(network, hands, preprocessing, "Calibrating"))
    read = [answer.whole >= recipe.limits.whole_score for answer in answers]
    if sum(read) < len(hands) / 2:
        advice = "Lower learning_rate in the recipe." if parent else "Train it for more epochs."
        raise TrainingError(f"The network refuses most of the held-out hands. {advice}")

    def scored(answers: list[Estimate], lines: Lines) -> HeldOut:
        return HeldOut.of(list(compress(hands, read)), list(compress(answers, read)), lines)

    held_out, least_factor, metrics = scored(answers, lines), 0.0, {}
    if parent:
        untrained, theirs = Cascade.load(parent), parent.manifest
        first = list(estimates(untrained, hands, theirs.preprocessing, "Comparing with the parent"))
        before_training = scored(first, lines)
        if spoilt := held_out.clearly_worse_than(before_training):
            network, preprocessing, answers, held_out = untrained, theirs.preprocessing, first, before_training
        before = scored(first, theirs.calibration.lines)
        if len(set(held_out.patients)) < FEWEST_TO_NARROW:
            least_factor = theirs.calibration.interval_factor * float(before.spreads.mean() / held_out.spreads.mean())
        metrics["against_parent"] = {
            "mae_months": before.mae_months,
            "gain_interval_months": held_out.gain_interval_months(before),
            "kept_network": spoilt,
        }
    factor = max(interval_factor(held_out.errors_months, held_out.spreads), least_factor)
    own = {"calibration_images": sum(read), "calibration_mae_months": held_out.mae_months}
    return _Calibrated(network, preprocessing, Calibration(lines=lines, interval_factor=factor), answers, own | metrics)


def _write_bundle(corpus: Corpus, model: _Calibrated, recipe: Recipe, parent: Bundle | None, out: Path) -> None:
    random = np.random.default_rng(recipe.seed)
    shuffled = [corpus.training[index] for index in random.permutation(len(corpus.training))]
    more = shuffled[: max(_SOURCE_FEATURES - len(corpus.held_out), 0)]
    hands = corpus.held_out + more
    answers = model.answers + list(estimates(model.network, more, model.preprocessing, "Taking features"))
    shipped = parent or (Bundle.open() if corpus.detector is None else None)
    manifest = Manifest(
        name=recipe.name,
        scale=recipe.scale,
        detector_px=shipped.manifest.detector_px if shipped and corpus.detector is None else recipe.detector.side_px,
        preprocessing=model.preprocessing,
        architecture=recipe.cascade.architecture,
        calibration=model.calibration,
        limits=recipe.limits,
        # Weights that are carried over bring their terms along.
        provenance=recipe.provenance.after(shipped.manifest.provenance) if shipped else recipe.provenance,
        parent=parent.model_id if parent else None,
        metrics={"training_images": len(corpus.training)} | model.metrics,
    )
    with export.new_bundle(out, manifest) as folder:
        if corpus.detector is not None:
            export.write_detector(folder, corpus.detector, probe.for_detector(manifest.detector_px))
        elif shipped:
            export.copy_files(shipped, folder, DETECTOR_GRAPH, DETECTOR_PROBE)
        export.write_cascade(folder, model.network, probe.for_cascade(model.preprocessing))
        source = SourceFeatures(
            np.stack([answer.features for answer in answers]),
            np.array([hand.months for hand in hands], np.float32),
            np.array([hand.sex is Sex.MALE for hand in hands], np.float32),
        )
        export.write_source_features(folder, SourceFeatures(*(part[:_SOURCE_FEATURES] for part in source)))
