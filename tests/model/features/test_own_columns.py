"""A model with random weights on a user's own columns, scored by the kernels and by a plain reference."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.errors import ModelError, RequestError
from cyp_model.features.arrays import Link
from cyp_model.features.families import Family
from cyp_model.features.own_columns import ABSENT, SLOPE, Scale
from cyp_model.features.own_values import category_key
from cyp_model.features.terms import Target, cells_of
from cyp_model.format.model import Model
from cyp_model.options.log_row import request_of
from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_trainer.builder import Catalogue, KeyedRows, ModelBuilder
from tests.builders import context, make_log, with_features

SEGMENT = Column("segment", "request")
TAGS = Column("tags", "request", "categories")
BRAND = Column("brand", "ad")
SCHEMA = DEFAULT_SCHEMA.plus(
    SEGMENT, TAGS, Column("price", "slot", "number"), BRAND, Column("pctr", "slot", "number")
)
STORED = {"a0": Ad(features={"price": 12.0, "brand": "acme"}), "a1": Ad(features={"brand": "Bolt"})}
KNOTS = np.log([2, 4, 8, 16, 32, 64])
DEPTH = 6
POSITIONS = 8
DECAY = 0.7

_rng = np.random.default_rng(0)
CURVE = _rng.normal(0, 0.3, len(KNOTS))
COARSE = _rng.normal(0, 0.3, 5)
BY_POSITION = _rng.normal(-2, 0.3, POSITIONS)
BY_CELL = _rng.normal(0, 0.3, Target.CELL.width(POSITIONS))


@pytest.fixture(scope="module")
def own():
    builder = ModelBuilder(DEPTH, SCHEMA, Link(decay=DECAY), deepest_position=POSITIONS, compared=["brand"])
    plain = {"offset": 0, "mean": 2, "deviation": 1.5}
    builder.scales["price"] = plain | {"scale": Scale.LOG, "low": 1, "high": 100, "knots": KNOTS.tolist()}
    builder.scales["pctr"] = plain | {"scale": Scale.LOGIT, "low": 0.001, "high": 0.9, "knots": [-7, 3]}

    def declare(fields, keys, weights, target=Target.SLOT):
        family = Family(f"{fields} {target}", fields, target)
        builder.weights[family] = KeyedRows(family.keys(*keys), np.array(weights, float))

    def keys(column, *names):
        return np.array([category_key(column, name) for name in names], np.uint64)

    declare((), [], [BY_POSITION], Target.POSITION)
    declare((), [], [BY_CELL], Target.CELL)
    declare((), [], [[-0.1, 0, 0]], Target.SHARED)
    declare((), [], [[0, 0, 0, -0.3, 0, 0, 0, 0, 0, -0.2, 0, 0]], Target.ADJACENT)
    declare(("slot[price]",), [[SLOPE, ABSENT]], [-0.4, 0.25])
    declare(("slot[price]",), [[SLOPE]], [-0.3], Target.CONTRAST)
    declare(("slot[price].fine",), [range(len(KNOTS))], CURVE)
    declare(("slot[price].coarse",), [range(5)], COARSE)
    declare(("slot[price].exact",), [np.array([10.0]).view(np.uint64)], [0.7])
    declare(("slot[pctr]",), [[SLOPE]], [0.5])
    declare(("request[segment]", "slot[price]"), [keys(SEGMENT, "loyal"), SLOPE], [0.6])
    declare(("request[tags]", "slot[brand]"), [keys(TAGS, "x", "7"), keys(BRAND, "acme")], [0.3, -0.8])
    declare(("match.trees",), [[0]], [0.5])
    bolt = category_key(BRAND, "bolt")
    splits = [[2, 20, np.inf, 1], [3, bolt - 1, bolt, 0], [0, 0, 0, 0]]
    builder.trees = {"tree_splits": np.array([splits]), "tree_leaves": np.array([[0.1, 0.9, -0.7, 0]], "f4")}
    log = make_log([("q", ["a0", "a1"], [3, 1], 30)], contexts=[context("grid")], schema=SCHEMA)
    return Ranker(builder.build(log, Catalogue.of(log, STORED), settings={}, has_click_rates=True))


def plain_rates(request, ads, positions):
    def standard_price(ad):
        return (np.log(np.clip(ad["price"], 1, 100)) - 2) / 1.5 if "price" in ad else 0

    tags = {str(tag).lower() for tag in request.get("tags", [])}
    brands = [ad.get("brand", "").lower() for ad in ads]
    scores = []
    for rank, (ad, brand, position) in enumerate(zip(ads, brands, positions, strict=False)):
        score = BY_POSITION[min(position, POSITIONS) - 1] - DECAY * np.log(max(position / POSITIONS, 1))
        score += BY_CELL[cells_of(rank, min(len(ads), POSITIONS))]
        score -= 0.3 * (standard_price(ad) - np.mean(list(map(standard_price, ads))))
        score += (0.2 if request.get("segment", "").lower() == "loyal" else -0.4) * standard_price(ad)
        if "price" in ad:
            place = np.interp(np.log(np.clip(ad["price"], 1, 100)), KNOTS, range(len(KNOTS)))
            score += np.interp(place, range(len(KNOTS)), CURVE) + np.interp(place * 4 / 5, range(5), COARSE)
            score += 0.7 * (ad["price"] == 10)
        else:
            score += 0.25
        if "pctr" in ad:
            score += 0.5 * (logit(np.clip(ad["pctr"], 0.001, 0.9)) - 2) / 1.5
        if brand == "acme" and tags:
            score += (0.3 * ("x" in tags) - 0.8 * ("7" in tags)) / len(tags) ** 0.5
        score += 0.5 * (-0.7 if ad.get("price", 99) > 20 else 0.9 if brand == "bolt" else 0.1)
        for other, other_brand in enumerate(brands):
            if brand and other != rank and other_brand == brand:
                score -= 0.1 + 0.3 * (other == rank - 1) + 0.2 * (other == rank + 1)
        scores.append(score)
    return expit(scores)


REQUESTS = st.fixed_dictionaries(
    {},
    optional={"segment": st.sampled_from(["Loyal", "new"]), "tags": st.lists(st.sampled_from(["X", "y", 7]))},
)
ADS = st.fixed_dictionaries(
    {},
    optional={
        "price": st.sampled_from([-5, 0, 10, 20, 1e300]) | st.floats(1, 100),
        "brand": st.sampled_from(["ACME", "bolt", "unseen"]),
        "pctr": st.floats(0, 1),
    },
)
PAGES = st.lists(st.integers(1, 60), min_size=1, max_size=32, unique=True).map(sorted)


@given(REQUESTS, PAGES, st.data())
def test_both_routes_and_a_batch_score_as_the_reference_does(own, request_, positions, data):
    sent = {f"a{n}": data.draw(ADS) for n in range(len(positions))}
    whole = [(STORED[ad_id].features if ad_id in STORED else {}) | ad for ad_id, ad in sent.items()]
    ads = {ad_id: {"features": features} for ad_id, features in sent.items()}
    options = {"features": request_, "positions": positions}
    ranked = own.rank("q", [list(sent)], ads, **options).best
    assert ranked.click_rates == pytest.approx(plain_rates(request_, whole, positions), rel=1e-4)

    pinned = {ad_id: slot for slot, ad_id in enumerate(sent, 1)}
    assert own.compose("q", list(sent), ads, pinned=pinned, **options).best.click_rates == ranked.click_rates

    log = make_log([("q", list(sent), 0, 1)] * 2, schema=SCHEMA)
    log = with_features(log, [request_, {}], [*sent.values(), *[{}] * len(sent)], positions * 2)
    assert own.score(log.lists).click_rates[: len(sent)].tolist() == ranked.click_rates


def test_an_ads_value_wins_over_the_requests_and_that_over_the_stored_one(own):
    def rate(of_request, of_ad):
        return own.rank("q", [["a0"]], {"a0": {"features": of_ad}}, features=of_request).click_yields

    assert rate({}, {"price": None}) == rate({}, {"price": 12}) != rate({}, {"price": 50})
    assert (
        rate({"price": 50}, {"price": None}) == rate({"price": 3}, {"price": 50}) == rate({}, {"price": 50})
    )
    with_new_text = own.rank("q", [["a0"]], {"a0": {"title": "kettle"}})
    assert with_new_text.click_yields == rate({}, {"price": 12})


def test_a_response_names_what_is_unknown_missing_or_unseen(own):
    whole = {"a0": {"features": {"pctr": 0.1}}}
    quiet = own.rank("q", [["a0"]], whole, features={"segment": "x", "tags": "x"}, placement="Grid")
    assert (quiet.unknown_features, quiet.missing_features, quiet.unseen_placement) == (None, None, None)

    ads = {"a1": {"features": {"pctr": 0.1, "colour": {"any": "thing"}}}} | whole
    named = own.compose("q", ["a0", "a1"], ads, features={"tags": ["x"], "age": 3}, placement="carousel")
    assert named.unknown_features == ["age", "colour"]
    assert named.missing_features == ["segment", "price"]
    assert named.unseen_placement == "carousel"


def test_a_category_is_missing_in_a_request_as_it_is_in_a_log(own):
    assert "segment" in own.rank("q", [["a0"]], features={"segment": "N/A"}).missing_features


def test_a_model_without_columns_ignores_and_names_them(ranker):
    answer = ranker.rank("q", [["a"]], {"a": {"features": {"price": "any"}}}, features={"segment": 1})
    assert answer.unknown_features == ["price", "segment"]
    assert answer.click_yields == ranker.rank("q", [["a"]]).click_yields


@pytest.mark.parametrize(
    "wrong", [{"price": "cheap"}, {"price": [1]}, {"brand": 2.5}, {"brand": ["a"]}, {"brand": "x" * 300}]
)
def test_a_value_of_the_wrong_kind_is_refused_by_name(own, wrong):
    with pytest.raises(RequestError) as refusal:
        own.rank("q", [["a0"]], {"a0": {"features": wrong}})
    assert refusal.value.field == f"features.{next(iter(wrong))}"


def test_positions_must_rise_and_bound_the_depth(own):
    pool = [f"a{n}" for n in range(12)]
    for lists, positions in (([pool[:2]], [2, 2]), ([pool[:3]], [1, 2]), ([pool[: DEPTH + 1]], None)):
        with pytest.raises(RequestError):
            own.rank("q", lists, positions=positions)
    assert len(own.compose("q", pool, positions=[1, 7]).best.ads) == 2
    assert len(own.compose("q", pool, positions=list(range(1, 11)), min_depth=10).best.ads) == 10


def test_a_lone_ad_scores_as_in_a_list_of_its_stated_depth(own):
    in_a_list = own.rank("q", [["x", "y", "z"]]).best.click_rates
    lone = with_features(make_log([("q", ["x"], 0, 1)] * 3), positions=[1, 2, 3], depths=[3, 3, 3])
    assert own.score(lone.lists).click_rates.tolist() == in_a_list


def test_a_log_row_turns_back_into_its_request_and_an_explanation_adds_up(own):
    ads = {f"a{n}": {"features": {"price": 3.5 * n, "pctr": 0.1}} for n in range(1, 6)}
    options = {"features": {"segment": "loyal"}, "positions": [1, 2, 7, 8], "max_depth": 3, "min_depth": 3}
    answer = own.compose("q", ["a0", *ads], ads, log=True, explain=True, pinned={"a0": 1, "a2": 3}, **options)
    assert (answer.log.positions, answer.log.ad_features[2]) == ([1, 2, 7], ads["a2"]["features"])
    assert own.answer(request_of(msgspec.to_builtins(answer.log))).best == answer.best
    slots = answer.explanation.slots
    assert expit([slot.score for slot in slots]) == pytest.approx(answer.best.click_rates, rel=1e-4)
    assert 'price "12"' in [feature.about for feature in slots[0].features]
    assert {'price "7.0"', "position 7"} <= {feature.about for feature in slots[2].features}


@pytest.mark.parametrize(
    "damage",
    [
        lambda arrays, _: arrays.update(tree_splits=arrays["tree_splits"] + [9, 0, 0, 0]),
        lambda arrays, _: arrays.update(tree_leaves=arrays["tree_leaves"][:, :2]),
        lambda arrays, _: arrays.update(ad_values=arrays["ad_values"][:2]),
        lambda arrays, _: arrays.update(ad_values=arrays["ad_values"][:, :1]),
        lambda _, manifest: manifest["scales"]["price"].update(low=0),
        lambda _, manifest: manifest.update(compared=["a", "b", "c", "brand"]),
    ],
)
def test_a_model_that_would_read_out_of_bounds_is_refused(own, damage):
    arrays = dict(own.model.arrays)
    manifest = msgspec.json.decode(msgspec.json.encode(own.model.manifest))
    damage(arrays, manifest)
    with pytest.raises(ModelError, match="cannot be served"):
        Ranker(Model(arrays, manifest))
