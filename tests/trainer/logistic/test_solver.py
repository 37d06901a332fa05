import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.sparse import csc_array
from scipy.special import expit

from cyp_model import Ranker
from cyp_model.features.fields import Level
from cyp_model.layout import Target
from cyp_trainer.logistic import likelihood as lk
from cyp_trainer.logistic.families import NOVELTY
from cyp_trainer.logistic.fitting import DefaultFit
from cyp_trainer.progress import quiet
from cyp_trainer.settings import DEFAULT_FEATURES, Feature, Settings
from cyp_trainer.simulator import Market
from tests.model.reference import click_rates
from tests.trainer.logistic.planted import clicked, fit, names, random_lists


@pytest.mark.parametrize("totals", [False, True])
def test_the_slope_is_the_likelihoods_numerical_gradient(totals):
    rng, starts, rivalry = np.random.default_rng(0), np.array([0, 1, 4, 8]), np.array([-1.5, -0.4])
    scores, shown, by_slot = rng.normal(-1, 1, 8), np.array([30.0, 50, 20]), rng.integers(12, size=8) * 1.0
    sums = np.add.reduceat(by_slot, starts[:-1])

    def log_likelihood(scores):
        rates = np.concatenate([click_rates(part, *rivalry) for part in np.split(scores, starts[1:-1])])
        if totals:
            mean = shown * np.add.reduceat(rates, starts[:-1])
            return (sums * np.log(mean) - mean).sum()
        return (by_slot * np.log(rates) + (shown.repeat(np.diff(starts)) - by_slot) * np.log1p(-rates)).sum()

    clicks = lk.Clicks(starts, shown, sums, by_slot * (np.nan if totals else 1), np.ones(8))
    point = lk.Point(np.column_stack((scores, np.zeros(8))), np.zeros((8, 2)), rivalry)
    for _ in range(100):  # The multipliers come to make up all that the cap withholds.
        state = np.zeros((8, lk.STATE_WIDTH), np.float32)
        lk.linearise(clicks, point, True, np.arange(8), state, np.empty((0, lk.DETAIL_WIDTH)))
    assert state[:, lk.SLOPE] == pytest.approx(approx_fprime(scores, log_likelihood, 1e-6), abs=1e-3)


def started(log, ads, features):
    return DefaultFit(log, ads, Settings(features=features), np.zeros(len(log), bool), quiet)


def test_the_weights_reach_the_optimum_that_a_dense_newton_solve_finds(monkeypatch):
    rng, ad_ids = np.random.default_rng(0), names("a", 8)
    appeal = dict(zip(ad_ids, rng.uniform(0.05, 0.4, 8), strict=True))
    shown = random_lists(rng, 60, names("q", 5), ad_ids)
    log = clicked(rng, shown, lambda _, query, ads, p: appeal[ads[p]] / (p + 1), impressions=2000)
    monkeypatch.setattr("cyp_trainer.logistic.columns.Columns.learn_variance", lambda _: None)
    fitting = started(log, {}, frozenset())
    solver, encoding, log = fitting._solver, fitting._encoding, fitting._examples.log
    for _ in range(400):
        solver.sweep()

    rows = {**encoding.row_of_slot, None: np.arange(len(log.slot_clicks))}
    blocks = [
        csc_array((own.values, own.rows, own.starts), (rows[own.level].max() + 1, len(own.used))).toarray()[
            rows[own.level]
        ]
        for own in solver.columns
    ]
    design, impressions = np.hstack(blocks).astype(float), log.impressions[log.lists.list_of_slot]
    precision = np.concatenate([np.full(len(own.used), 1 / own.variance) for own in solver.columns])
    weights = np.zeros(len(precision))
    for _ in range(20):
        rates = expit(solver.prior[log.lists.position] + design @ weights)
        curvature = (design.T * impressions * rates * (1 - rates)) @ design + np.diag(precision)
        weights += np.linalg.solve(
            curvature, design.T @ (log.slot_clicks - impressions * rates) - precision * weights
        )
    assert solver.rates() == pytest.approx(rates, abs=5e-4)
    assert {own.level for own in solver.columns} == {*Level, None}


@pytest.mark.parametrize("features", [DEFAULT_FEATURES, DEFAULT_FEATURES | {Feature.SEGMENTS}])
def test_the_served_model_scores_as_the_fit_did(features):
    market = Market(100, impressions=60, timed=True)
    fitting = started(market.train, market.train_ads, features)
    model = fitting.final()
    served = Ranker(model, warm_options=False).score(fitting._examples.log.lists)
    assert served.click_rates == pytest.approx(fitting._solver.rates(), abs=2e-5)
    families = model.manifest["families"]
    assert {family["target"] for family in families} >= set(Target) - {Target.LIST, Target.DEPTH}
    assert {family["part"] for family in families} == {"LB", "FM", "IM"}
    assert NOVELTY.name not in [family["name"] for family in families]


def test_each_familys_variance_is_learned():
    rng, queries, ad_ids = np.random.default_rng(0), names("q", 300), names("a", 300)
    effect = dict(zip(queries + ad_ids, rng.normal(0, np.repeat([0.6, 0.25], 300)), strict=True))
    shown = random_lists(rng, 3000, queries, ad_ids)
    log = clicked(rng, shown, lambda _, query, ads, p: expit(effect[query] + effect[ads[p]] - 2 - p / 2))
    learned = fit(log).model.manifest["prior_deviations"]
    assert (learned["query"], learned["ad"]) == pytest.approx((0.6, 0.25), rel=0.15)
    assert max(learned["query x ad"], learned["ad x position"]) < 0.08


@pytest.mark.parametrize("planted", [0.0, -2.0])
def test_rivalry_is_found_where_it_is_planted_and_only_there(planted):
    rng, ad_ids = np.random.default_rng(0), names("a", 400)
    effect = dict(zip(ad_ids, rng.normal(-1.5, 0.8, 400), strict=True))

    def rate(_, query, ads, position):
        return click_rates([effect[ad] for ad in ads], planted, 0)[position]

    fitting = started(clicked(rng, random_lists(rng, 3000, ["q"], ad_ids), rate, 20), {}, DEFAULT_FEATURES)
    fitting.final()
    assert fitting._solver.point.rivalry == pytest.approx([planted, 0], abs=0.25)
