import numpy as np
import pytest
from scipy.stats import norm

from cyp_model.features.families import Family
from cyp_trainer.builder import Catalogue, ModelBuilder
from cyp_trainer.features.matrices import EncodedLog
from cyp_trainer.features.quantising import kmeans_edges
from cyp_trainer.logistic.click_feedback.histories import count_history, totals_of
from cyp_trainer.logistic.click_feedback.mixture import fit_mixture, posteriors
from cyp_trainer.logistic.examples import ERAS, Examples
from cyp_trainer.logistic.weighting import Weighting
from tests.builders import make_log


def test_kmeans_puts_borders_between_clusters_and_ignores_missing_values():
    rng = np.random.default_rng(0)
    numbers = np.concatenate([rng.normal(centre, 0.1, 500) for centre in (0, 2, 10)] + [[np.nan] * 100])
    assert kmeans_edges(numbers, bins=3) == pytest.approx([1, 6], abs=0.05)
    assert kmeans_edges(np.array([1.0, 1, 3])) == [2]
    assert kmeans_edges(np.array([np.nan])) == []


def test_the_mixture_is_recovered_with_half_the_values_missing():
    rng, means = np.random.default_rng(0), np.array([[-1.0, -2, 0], [1, 0.5, 2]])
    numbers = rng.normal(means[(rng.random(4000) < 0.7).astype(int)], 0.4).astype(np.float32)
    numbers[rng.random(numbers.shape) < 0.5] = np.nan
    mixture = fit_mixture(numbers, seed=0, components=2)
    assert np.exp(mixture[0, :, 0]) == pytest.approx([0.3, 0.7], abs=0.03)
    assert mixture[1] == pytest.approx(means, abs=0.06)
    assert mixture[2] == pytest.approx(np.full((2, 3), 0.16), abs=0.04)

    joint = np.exp(mixture[0, :, 0]) * np.nanprod(
        norm.pdf(numbers[:, None], mixture[1], mixture[2] ** 0.5), 2
    )
    mixture.flags.writeable = False
    assert posteriors(mixture, numbers) == pytest.approx(joint / joint.sum(1, keepdims=True), abs=1e-4)


def test_a_row_sees_only_earlier_history_and_what_is_missing_is_imputed():
    log = make_log([("q", ["a"], [30], 100), ("q", ["b"], [10], 100), ("q", ["a"], [20], 100)])
    era, history = np.array([0, 1, ERAS - 1]), Family("ad", ("ad.id",))
    examples = Examples(log, np.zeros(3, bool), era, np.arange(3), Weighting(), np.ones(3), None, np.ones(3))
    builder = ModelBuilder(4)
    encoded = EncodedLog(log.lists, era, Catalogue.of(log, {}), builder)
    counts = count_history(examples, encoded, history, encoded.ad_features([history])[history])
    # The reference click rate is 60 / 300, so 100 impressions expect 20 clicks.
    assert totals_of(counts).values == pytest.approx(np.array([[50, 40], [10, 20]]), rel=0.01)

    builder.statistics["ad"], builder.histories = counts, [history]
    builder.mixture = np.array([np.log([[0.25], [0.75]]), [[-1], [1]], [[0.5], [0.5]]], np.float32)
    numbers = encoded.match_numbers([], np.arange(3))
    assert numbers["history.coec_0"] == pytest.approx(
        [np.nan, np.nan, np.log(32 / 22)], rel=0.01, nan_ok=True
    )
    families = [Family("mean", ("history.imputed_mean",)), Family("variance", ("history.imputed_variance",))]
    mean, variance = (own.matrix.toarray()[:, 0] for own in encoded.match_features(families).values())
    assert mean == pytest.approx([0.5, 0.5, 0])
    assert variance == pytest.approx([1.25, 1.25, 0])
