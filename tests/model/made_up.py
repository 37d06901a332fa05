"""Models with random weights, in which ads act on each other far more than in a trained one."""

from functools import cache

import numpy as np

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.features.arrays import Link
from cyp_model.features.families import Family
from cyp_model.features.terms import CONVERSION_TARGETS, Target
from cyp_trainer.builder import Catalogue, KeyedRows, ModelBuilder
from tests.builders import make_log

_rng = np.random.default_rng(0)
WORDS = ["red", "blue", "shoes", "boots", "sale", "cheap", "new", "best"]
ADS = {
    f"a{n}": Ad(title=" ".join(_rng.choice(WORDS, 3)), domain=f"shop{n % 40}.example") for n in range(1000)
}
IDS = list(ADS)
BIDS = dict(zip(IDS, _rng.lognormal(0, 0.6, len(IDS)).tolist(), strict=True))

_BETWEEN_ADS = {Target.PAIR: 0.3, Target.RIVALRY: 1.0, Target.ADJACENT: 0.2, Target.CONTRAST: 0.2}
_SPREADS = {Target.SLOT: 0.5, Target.POSITION: 0.3, Target.DEPTH: 0.3} | _BETWEEN_ADS
_LEFT_OUT = {"rivals": (), "converting": (), "separable": set(_SPREADS) - {Target.SLOT}}


@cache
def made_up(kind, seed=1):
    """`rivals` has pair and rivalry terms, `additive` has none, and `paper` has no click rates either.

    In `separable`, rates are so low that each is an ad's factor times a position's.
    `converting` is `rivals` with conversions and their values. In `alike`, as in a trained model, all ads
    have the same pair and rivalry terms, which may help as well as harm.
    """
    rng, depth = np.random.default_rng(seed), 10
    log = make_log([("q", ["a0", "a1"], [3, 1], 30), ("q", ["a2"], [2], 10)])
    catalogue, builder = Catalogue.of(log, ADS), ModelBuilder(depth, link=Link(logistic=kind != "paper"))
    for target, spread in _SPREADS.items():
        if target not in _LEFT_OUT.get(kind, _BETWEEN_ADS):
            family = Family(f"ad {target}", ("ad.id",), target)
            weights = rng.normal(-spread / 2, spread, (len(IDS), target.width(depth)))
            builder.weights[family] = KeyedRows(family.keys(catalogue.keys), weights)
    for target, spread in _BETWEEN_ADS.items() if kind == "alike" else ():
        family = Family(f"any {target}", ("ad.id",) if target == Target.CONTRAST else (), target)
        keys = family.keys(catalogue.keys) if family.fields else family.keys()
        builder.weights[family] = KeyedRows(keys, rng.normal(0, spread, (len(keys), target.width(depth))))
    for target in CONVERSION_TARGETS if kind == "converting" else ():
        family = Family(f"ad {target}", ("ad.id",), target)
        builder.weights[family] = KeyedRows(family.keys(catalogue.keys), rng.normal(-1, 1.5, len(IDS)))
    position = Family("position", (), Target.POSITION, "LB")
    biases = 0.8 - 0.3 * np.arange(depth) if kind == "paper" else -1.2 - 0.4 * np.arange(depth)
    if kind == "separable":
        biases -= 11
    builder.weights[position] = KeyedRows(position.keys(), biases[None])
    if kind == "paper":
        intercept = Family("intercept", (), Target.LIST, "LB")
        builder.weights[intercept] = KeyedRows(intercept.keys(), np.array([[-2.0]]))
    return Ranker(builder.build(log, catalogue, settings={}, has_click_rates=kind != "paper"))
