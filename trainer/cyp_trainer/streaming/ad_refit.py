"""Shares each ad's own effect out among its words, its advertiser and its id.

Those features are the same in all of an ad's slots, so the stream learns only their sum. The sweeps then fit
them to a log with one row for each ad, which has as much evidence as the stream found for it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from cyp_model.features.families import Family
from cyp_model.lists import NO_CONTEXT, NO_TIME, Lists
from cyp_trainer.builder import KeyedRows
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.features.matrices import EncodedLog
from cyp_trainer.logistic.conversions.regression import Groundwork
from cyp_trainer.logistic.design import groups_of
from cyp_trainer.logistic.examples import make_examples
from cyp_trainer.logistic.families import POSITION_BIAS
from cyp_trainer.logistic.fitting import fitted_families
from cyp_trainer.logistic.likelihood import MEAN
from cyp_trainer.logistic.popularity import Popularity
from cyp_trainer.logistic.preparing import informative
from cyp_trainer.logistic.selection import correct_weights, score_corrections
from cyp_trainer.logistic.solver import NO_CAP, Solver
from cyp_trainer.logistic.weight_update import WeightGroup
from cyp_trainer.randomness import random_for

SWEEPS_BY_CAP = {50.0: 16, NO_CAP: 2}


class AdEffects(NamedTuple):
    """For some ads of the catalogue: a score, and the slope and curvature of the likelihood there."""

    ads: np.ndarray
    scores: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray


class AdFit(NamedTuple):
    weights: dict[Family, KeyedRows]
    intercept: float
    groups: list[WeightGroup]


def fit_ads(
    effects: AdEffects, families: Sequence[Family], groundwork: Groundwork, usual_rate: float
) -> AdFit:
    """`usual_rate` is the click rate of the log's average slot."""
    seed = groundwork.settings.seed
    catalogue = groundwork.catalogue.take(effects.ads)
    count = len(effects.ads)
    level = logit(usual_rate) - np.average(effects.scores, weights=effects.curvatures)
    rates = expit(level + effects.scores)
    impressions = effects.curvatures / (rates * (1 - rates))
    clicks = np.clip(impressions * rates + effects.slopes, 0, None)
    zeros = np.zeros(count, np.int32)
    lists = Lists(
        queries=[""],
        contexts=[NO_CONTEXT],
        ad_ids=catalogue.ids,
        query=zeros,
        context=zeros,
        time=np.full(count, NO_TIME),
        starts=np.arange(count + 1),
        ad=np.arange(count, dtype=np.int32),
        schema=catalogue.schema,
    )
    examples = make_examples(ClickLog(lists, impressions, clicks, clicks), np.zeros(count, bool), (), seed)
    encoded = EncodedLog(examples.log.lists, examples.era, catalogue, groundwork.builder)
    features = {family: informative(family, own) for family, own in encoded.ad_features(families).items()}
    features = {family: own for family, own in features.items() if len(own.keys)}
    keys = {family: own.keys for family, own in features.items()}
    popularity = Popularity(examples, encoded, features)
    # With one position, its bias is the intercept.
    features |= encoded.match_features([POSITION_BIAS]) | popularity.features
    groups = groups_of(features, encoded, seed)
    solver = Solver(examples, encoded, groups, False, random_for("simulated noise", seed))
    # An ad has one row here, which under the usual cap would take very long to outweigh the priors.
    for cap, sweeps in SWEEPS_BY_CAP.items():
        solver.curvature_cap = cap
        solver.fit(np.ones(count, bool), sweeps)

    (bias,) = (group for group in solver.groups if group.family == POSITION_BIAS)
    intercept = solver.position_prior.top_score + bias.weights[0, MEAN] - level
    intercept += score_corrections(solver)[1]
    correct_weights(solver)
    groups = [group for group in solver.groups if group is not bias]
    return AdFit(fitted_families(keys, groups, popularity, encoded.position_count), intercept, groups)
