"""Models with random weights, in which ads act on each other far more than in a trained one."""

from functools import cache

import numpy as np

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.features.families import Family
from cyp_model.features.fields import Field
from cyp_model.layout import Target
from cyp_model.tables import Form
from cyp_trainer.blueprint import Blueprint, Catalogue, Rows, assemble
from tests.builders import make_log

_rng = np.random.default_rng(0)
WORDS = ["red", "blue", "shoes", "boots", "sale", "cheap", "new", "best"]
ADS = {
    f"a{n}": Ad(title=" ".join(_rng.choice(WORDS, 3)), domain=f"shop{n % 40}.example") for n in range(1000)
}
IDS = list(ADS)
BIDS = dict(zip(IDS, _rng.lognormal(0, 0.6, len(IDS)).tolist(), strict=True))

_SPREADS = {Target.SLOT: 0.5, Target.POSITION: 0.3, Target.DEPTH: 0.3, Target.PAIR: 0.3, Target.RIVALRY: 1.0}


@cache
def made_up(kind):
    """`rivals` has pair and rivalry terms, `additive` has none, and `paper` has no click rates either."""
    rng, depth = np.random.default_rng(1), 10
    log = make_log([("q", ["a0", "a1"], [3, 1], 30), ("q", ["a2"], [2], 10)])
    catalogue, blueprint = Catalogue.of(log, ADS), Blueprint(depth, Form(logistic=kind != "paper"))
    for target, spread in _SPREADS.items():
        if kind == "rivals" or target not in (Target.PAIR, Target.RIVALRY):
            family = Family(f"ad {target}", (Field.AD,), target)
            weights = rng.normal(-spread / 2, spread, (len(IDS), target.span(depth)[1]))
            blueprint.weights[family] = Rows(family.keys(catalogue.keys), weights)
    position = Family("position", (), Target.POSITION, "LB")
    biases = 0.8 - 0.3 * np.arange(depth) if kind == "paper" else -1.2 - 0.4 * np.arange(depth)
    blueprint.weights[position] = Rows(position.keys(), biases[None])
    if kind == "paper":
        intercept = Family("intercept", (), Target.LIST, "LB")
        blueprint.weights[intercept] = Rows(intercept.keys(), np.array([[-2.0]]))
    return Ranker(assemble(blueprint, log, catalogue, settings={}, tells_slots_apart=kind != "paper"))
