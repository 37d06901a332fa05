"""Matches are scored side by side, and each must get the features that training gives it alone."""

import numpy as np
import pytest
from scipy.special import expit

from cyp_model import Ranker
from cyp_model.features.bag import MAX_CROSSED
from cyp_model.features.families import Family
from cyp_model.features.own_values import category_key
from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_model.scoring.block import MAX_LANES
from cyp_trainer.builder import Catalogue, KeyedRows, ModelBuilder
from tests.builders import make_log

INTERESTS = Column("interests", "request", "categories")
TAGS = Column("tags", "slot", "categories")
SCHEMA = DEFAULT_SCHEMA.plus(INTERESTS, TAGS)
ITEMS = [f"item{n}" for n in range(30)]


def test_long_and_short_lists_of_categories_are_crossed_up_to_the_limit():
    rng = np.random.default_rng(0)
    items = sorted(ITEMS, key=lambda item: category_key(TAGS, item))  # as a bag has them
    keys = np.array([category_key(TAGS, item) for item in items], np.uint64)
    weights = rng.normal(0, 1, (len(items), len(items)))
    family = Family("cross", ("request[interests]", "slot[tags]"))
    builder = ModelBuilder(4, SCHEMA)
    builder.weights[family] = KeyedRows(family.keys(keys[:, None], keys).ravel(), weights.ravel())
    log = make_log([("q", ["a"], [1], 30)], schema=SCHEMA)
    model = builder.build(log, Catalogue.of(log, {}), settings={}, has_click_rates=True)

    sizes = rng.integers(1, len(items) + 1, 2 * MAX_LANES + 5)
    tags = [np.sort(rng.choice(len(items), size, replace=False)) for size in sizes]
    ads = {f"a{n}": {"features": {"tags": [items[tag] for tag in own]}} for n, own in enumerate(tags)}
    answer = Ranker(model, warm_options=False).rank(
        "q", [[ad] for ad in ads], ads, features={"interests": items}
    )

    sums = [weights[:, own].ravel()[:MAX_CROSSED].sum() for own in tags]
    assert sizes.max() * len(items) > MAX_CROSSED
    assert answer.click_yields == pytest.approx(expit(sums / np.sqrt(sizes * len(items))), abs=1e-5)
