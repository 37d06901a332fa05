import numpy as np
import pytest
from scipy.special import expit

from cyp_model import Ranker
from cyp_model.features.fields import Stage
from cyp_model.features.terms import Target
from cyp_trainer.logistic.examples import make_examples
from cyp_trainer.logistic.families import UNSEEN
from cyp_trainer.logistic.fitting import DefaultFit
from cyp_trainer.progress import quiet
from cyp_trainer.settings import DEFAULT_FEATURES, Feature, Settings
from cyp_trainer.simulator import Market
from tests.model.reference import click_rates
from tests.trainer.logistic.planted import clicked, fit, names, random_lists


def started(log, ads, features):
    examples = make_examples(log, np.zeros(len(log), bool), features, seed=0)
    return DefaultFit(log, examples, ads, Settings(features=features), quiet)


def test_the_weights_are_those_that_a_dense_newton_solve_finds(monkeypatch):
    rng = np.random.default_rng(0)
    ad_ids = names("a", 8)
    appeal = dict(zip(ad_ids, rng.uniform(0.05, 0.4, 8), strict=True))
    shown = random_lists(rng, 60, names("q", 5), ad_ids)
    log = clicked(rng, shown, lambda _, query, ads, p: appeal[ads[p]] / (p + 1), impressions=2000)
    monkeypatch.setattr("cyp_trainer.logistic.weight_update.WeightGroup.update_variance", lambda _: None)
    fitting = started(log, {}, frozenset())
    solver = fitting.solver
    encoded = fitting._encoded
    log = fitting._examples.log
    solver.fit(np.ones(len(log), bool), 400)

    rows = {**encoded.row_of_slot, None: np.arange(len(log.slot_clicks))}
    blocks = [
        np.column_stack([own.scores(unit) for unit in np.eye(len(own.used))])[rows[own.level]]
        for own in solver.groups
        if len(own.used)
    ]
    design = np.hstack(blocks).astype(float)
    impressions = log.impressions[log.lists.list_of_slot]
    precision = np.concatenate([np.full(len(own.used), 1 / own.variance) for own in solver.groups])
    weights = np.zeros(len(precision))
    for _ in range(20):
        rates = expit(solver.position_prior.scores(log.lists.position) + design @ weights)
        curvature = (design.T * impressions * rates * (1 - rates)) @ design + np.diag(precision)
        weights += np.linalg.solve(
            curvature, design.T @ (log.slot_clicks - impressions * rates) - precision * weights
        )
    assert solver.rates == pytest.approx(rates, abs=5e-4)
    assert {own.level for own in solver.groups} == {*Stage, None}


@pytest.mark.parametrize("features", [DEFAULT_FEATURES, DEFAULT_FEATURES | {Feature.SEGMENTS}])
def test_the_served_model_scores_as_the_fit_did(features, monkeypatch):
    monkeypatch.setattr("cyp_trainer.logistic.selection.PESSIMISM", 0)
    market = Market(100, impressions=60, timed=True)
    fitting = started(market.train, market.train_ads, features)
    model = fitting.final()
    served = Ranker(model, warm_options=False).score(fitting._examples.log.lists)
    assert served.click_rates == pytest.approx(fitting.solver.rates, abs=2e-5)
    families = model.manifest["families"]
    assert {family["target"] for family in families} >= set(Target) - {
        Target.LIST,
        Target.CONVERSION,
        Target.VALUE,
        Target.DEPTH,
        Target.SHARED,
        Target.CONTRAST,
    }
    assert {family["part"] for family in families} == {"LB", "FM", "IM"}
    assert UNSEEN.name not in [family["name"] for family in families]


def test_each_familys_variance_is_learned():
    rng = np.random.default_rng(0)
    queries = names("q", 300)
    ad_ids = names("a", 300)
    effect = dict(zip(queries + ad_ids, rng.normal(0, np.repeat([0.6, 0.25], 300)), strict=True))
    shown = random_lists(rng, 3000, queries, ad_ids)
    log = clicked(rng, shown, lambda _, query, ads, p: expit(effect[query] + effect[ads[p]] - 2 - p / 2))
    learned = fit(log).model.manifest["prior_deviations"]
    assert (learned["query"], learned["ad"]) == pytest.approx((0.6, 0.25), rel=0.15)
    assert max(learned["query x ad"], learned["ad x position"]) < 0.08


@pytest.mark.parametrize("planted", [0.0, -2.0])
def test_rivalry_is_found_where_it_is_planted_and_only_there(planted):
    rng = np.random.default_rng(0)
    ad_ids = names("a", 400)
    effect = dict(zip(ad_ids, rng.normal(-1.5, 0.8, 400), strict=True))

    def rate(_, query, ads, position):
        return click_rates([effect[ad] for ad in ads], planted, 0)[position]

    fitting = started(clicked(rng, random_lists(rng, 3000, ["q"], ad_ids), rate, 20), {}, DEFAULT_FEATURES)
    fitting.final()
    assert fitting.solver.rivalry.weights == pytest.approx([planted, 0], abs=0.25)
