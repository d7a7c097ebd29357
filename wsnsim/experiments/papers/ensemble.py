"""Figs. 1, 2, 8 and 9 of "Distributed Ensemble Clustering in Networked Multi-Agent Systems"."""

from functools import partial

import numpy as np
from pandas import DataFrame

from wsnsim.clustering.labeling import Labeling
from wsnsim.clustering.similarity import SimilaritySpec, average_labelings
from wsnsim.data.objects.source import MISSING_LABEL
from wsnsim.experiments.papers.figure_runner import FigureRunner
from wsnsim.experiments.papers.findings import (
    NMI_TOLERANCE,
    Finding,
    Reproduction,
    check_claim,
    check_condition,
    check_rounded,
    format_values,
    report_value,
)
from wsnsim.plots.papers import ensemble as plots

OBJECT_FRACTIONS, FEATURE_FRACTIONS, DIGITS_REPLICATE_COUNT = [0.1, 0.2, 0.5, 0.75, 1], [0.25, 0.5, 1], 3
PCA_COMPONENT_COUNTS, COREL_REPLICATE_COUNT = [5, 20, 50, 200, 500], 1
_MAX_LOW_FRACTION, _MIN_HIGH_FRACTION = 0.2, 0.75
"""The fractions of the objects that bound the paper's "low" and "high" numbers of objects."""


def reproduce_local_matrices(runner: FigureRunner) -> Reproduction:
    """Return Fig. 1, the similarity matrices of four local clusterings, using `runner`."""
    table = runner.run_scenario("ensemble-seven").table("local_labels").iloc[:, 1:]
    spec = SimilaritySpec(len(table), False)
    labels = table.fillna(MISSING_LABEL).to_numpy(np.int32).T
    local_matrices = np.array([average_labelings(spec, [Labeling(row)]).compute_matrix() for row in labels])
    findings = [
        check_claim("Clusterers 1 and 2 have one matrix", local_matrices[0] == local_matrices[1], "entries"),
        check_rounded("Objects 1 and 3 at clusterers 1 to 4", "1, 1, 0, 0", local_matrices[:, 0, 2]),
    ]
    panels = {f"clusterer {number}": matrix for number, matrix in enumerate(local_matrices, 1)}
    return Reproduction("Four clusterings of seven objects", partial(plots.plot_matrices, panels), findings)


def reproduce_mean_matrices(runner: FigureRunner) -> Reproduction:
    """Return Fig. 2, the ensemble matrices of Algorithms 1 and 2, using `runner`."""
    runs = [runner.run_scenario("ensemble-seven", {"protocol.algorithm": algorithm}) for algorithm in (1, 2)]
    mean_matrix, ratio_matrix = (np.asarray(run.similarity)[0] for run in runs)
    findings = [
        check_rounded("Objects 1 and 3 by eq. (2)", "0.5", mean_matrix[0, 2]),
        check_condition(
            "By eq. (4)",
            "0.66, for two in three",
            f"{ratio_matrix[0, 2]:.4f}",
            abs(ratio_matrix[0, 2] - 2 / 3) < 1e-6,
        ),
    ]
    note = "These are the first sensor's estimates, after consensus on a ring of four."
    plot_figure = partial(
        plots.plot_matrices, {"Algorithm 1, eq. (2)": mean_matrix, "Algorithm 2, eq. (4)": ratio_matrix}
    )
    return Reproduction("Their ensemble matrices", plot_figure, findings, note)


def reproduce_digits(runner: FigureRunner) -> Reproduction:
    """Return Fig. 8, the NMI on handwritten digits, using `runner`."""
    vary = {
        "protocol.algorithm": [1, 2, 3],
        "protocol.features": FEATURE_FRACTIONS,
        "protocol.objects": OBJECT_FRACTIONS,
    }
    sweep = runner.run_sweep("shares", "ensemble-digits", {"protocol.checkpoints": None}, vary, DIGITS_REPLICATE_COUNT)
    nmi = sweep.points["nmi_mean"].to_numpy().reshape(3, len(FEATURE_FRACTIONS), -1)
    findings = [
        _check_centralized_agreement(sweep.points[sweep.points["protocol.algorithm"] != 3]),
        check_claim("NMI grows with the objects", np.diff(nmi, axis=2) > 0, "steps"),
        check_claim("NMI grows with the features", np.diff(nmi, axis=1) > 0, "steps"),
        *_check_ranking(nmi[:2], nmi[2]),
    ]
    for fraction, scores in zip(FEATURE_FRACTIONS, nmi[:, :, -1].T, strict=True):
        description = f"NMI of Algorithms 1, 2, 3 with all objects and {fraction * 100:g} % of the features"
        findings.append(report_value(description, format_values(scores, ".3f")))
    note = (
        f"Means of {DIGITS_REPLICATE_COUNT} runs of 20 rounds; the shares and the rounds are our choice. "
        "In Algorithms 1 and 2 each sensor draws its own features, and in Algorithm 3 all share "
        "one draw, as in the paper. Objects that nobody saw count as one more cluster. The paper "
        "only outlines Algorithm 3, so ours may not be the one that it measured."
    )
    return Reproduction("Handwritten digits", partial(plots.plot_digits_nmi, sweep), findings, note)


def _check_ranking(nmi: np.ndarray, algorithm3_nmi: np.ndarray) -> list[Finding]:
    """Return the findings on the ranking of the algorithms.

    `nmi` is indexed [algorithm 1 or 2, feature fraction, object fraction], and `algorithm3_nmi` by the last two.
    """
    is_low, is_high = np.array(OBJECT_FRACTIONS) <= _MAX_LOW_FRACTION, np.array(OBJECT_FRACTIONS) >= _MIN_HIGH_FRACTION
    algorithm2_gain, algorithm3_gain = nmi[1] - nmi[0], algorithm3_nmi - nmi
    low_label = f"With up to {_MAX_LOW_FRACTION * 100:g} % of the objects"
    high_label = f"From {_MIN_HIGH_FRACTION * 100:g} % on"
    low_gain = algorithm3_gain[..., is_low]
    some_features_gain, all_features_gain = algorithm3_gain[:, :-1, ~is_low], algorithm3_gain[:, -1, ~is_low]
    claims = [
        (f"{low_label}, Algorithm 2 beats 1", algorithm2_gain[:, is_low], algorithm2_gain[:, is_low] > NMI_TOLERANCE),
        (
            f"{high_label}, they are close",
            algorithm2_gain[:, is_high],
            abs(algorithm2_gain[:, is_high]) <= NMI_TOLERANCE,
        ),
        (f"{low_label}, Algorithm 3 beats both", low_gain, low_gain > NMI_TOLERANCE),
        ("With more, and some features, it loses to both", some_features_gain, some_features_gain < -NMI_TOLERANCE),
        ("With more, and all features, it loses to both", all_features_gain, all_features_gain < -NMI_TOLERANCE),
    ]
    return [
        check_claim(
            description, outcomes, "comparisons", f"differences {differences.min():+.3f} to {differences.max():+.3f}"
        )
        for description, differences, outcomes in claims
    ]


def reproduce_corel(runner: FigureRunner) -> Reproduction:
    """Return Fig. 9, the NMI on Corel 5k, using `runner`. Raises `MissingDataError` without the data files."""
    runner.require_files("corel5k", {"data.path": "Corel5k-sparse.arff", "data.truth_file": "cd_labels.txt"})
    settings = {"protocol.compare_all_features": False}
    view_sweep = runner.run_sweep(
        "views", "ensemble-corel", settings, {"protocol.pca": PCA_COMPONENT_COUNTS}, COREL_REPLICATE_COUNT
    )
    all_features_settings = {"protocol.views": None, "protocol.pca": None, "protocol.method": "centralized"}
    all_features_sweep = runner.run_sweep(
        "whole", "ensemble-corel", settings | all_features_settings, {}, COREL_REPLICATE_COUNT
    )
    nmi, ensemble_nmi = view_sweep.points["nmi_mean"].to_numpy(), all_features_sweep.points["nmi_mean"].item()
    kmeans_nmi = all_features_sweep.points["nmi_local_mean"].item()
    findings = [
        report_value(f"NMI with {format_values(PCA_COMPONENT_COUNTS)} components", format_values(nmi, ".3f")),
        _check_centralized_agreement(view_sweep.points),
        check_claim("NMI grows with the components", np.diff(nmi) > 0, "steps"),
        check_condition(
            "With many, it is close to the ensemble with all features",
            '"aligns relatively well"',
            f"at best {nmi.max():.3f} against {ensemble_nmi:.3f}",
            ensemble_nmi - nmi.max() <= NMI_TOLERANCE,
        ),
        report_value("Against one k-means with all features", f"{nmi.max():.3f} against {kmeans_nmi:.3f}"),
    ]
    note = (
        "Single runs of 20 rounds. With 500 components a sensor keeps all of its features. "
        "Data: Duygulu, Barnard, de Freitas and Forsyth (2002), from the Mulan library, with 499 "
        "visual features and 374 words where the paper has 500 and 375. The classes are "
        "model-labelled from the file's order of rows and its words, not the published ones."
    )
    return Reproduction(
        "Corel 5k: images and words",
        partial(plots.plot_corel_nmi, view_sweep, ensemble_nmi, kmeans_nmi),
        findings,
        note,
    )


def _check_centralized_agreement(points: DataFrame) -> Finding:
    differences = (points["nmi_mean"] - points["nmi_centralized_mean"]).abs()
    return check_claim(
        "Distributed NMI is close to centralised",
        differences <= NMI_TOLERANCE,
        "settings",
        f"at most {differences.max():.3f} apart",
    )
