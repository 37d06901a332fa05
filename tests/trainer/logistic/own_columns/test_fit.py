"""Effects that are planted in a user's own columns must be found, with no tuning."""

import numpy as np
import pytest
from scipy.special import expit, logit

from cyp_model import Ranker
from cyp_model.features.own_columns import Scale
from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_trainer.features.scales import learn_scale
from cyp_trainer.logistic.examples import make_examples
from cyp_trainer.logistic.fitting import DefaultFit
from cyp_trainer.progress import quiet
from cyp_trainer.settings import Feature, Settings
from tests.builders import make_log, with_features
from tests.trainer.logistic.planted import fit

SCHEMA = DEFAULT_SCHEMA.plus(
    Column("segment", "request"),
    Column("user", "request", "id"),
    Column("price", "slot", "number"),
    Column("stars", "slot", "number"),
    Column("pctr", "slot", "number"),
    Column("brand", "slot"),
    Column("noise", "slot", "number"),
)
POSITIONS = [1, 2, 7, 8]
BRANDS = list("abcde")


def true_rates(request, ads):
    log_prices = np.log([ad["price"] for ad in ads])
    scores = []
    for rank, ad in enumerate(ads):
        score = logit(ad["pctr"]) - 0.6 * np.log(POSITIONS[rank])
        score += (-0.8 if request["segment"] == "thrifty" else 0.1) * (log_prices[rank] - 3)
        score -= 0.4 * (log_prices[rank] - log_prices.mean())
        score += -0.5 if ad["stars"] is None else -0.3 * (ad["stars"] - 3) ** 2
        score += 0.9 * (BRANDS[int(request["user"]) % 5] == ad["brand"])
        score -= 0.6 * (rank > 0 and ads[rank - 1]["brand"] == ad["brand"])
        scores.append(score)
    return expit(scores)


def planted(count, seed, rates=true_rates, impressions=12):
    rng = np.random.default_rng(seed)
    requests = [
        {"segment": rng.choice(["thrifty", "rich"]), "user": str(rng.integers(60))} for _ in range(count)
    ]
    slots = [
        {
            "price": rng.lognormal(3, 0.7),
            "stars": rng.uniform(1, 5) if rng.random() > 0.1 else None,
            "pctr": expit(rng.normal(-1.5, 0.6)),
            "brand": BRANDS[rng.integers(5)],
            "noise": rng.standard_cauchy(),
        }
        for _ in range(4 * count)
    ]
    truth = np.array([rates(request, slots[4 * n : 4 * n + 4]) for n, request in enumerate(requests)])
    rows = [("q", list("wxyz"), clicks, impressions) for clicks in rng.binomial(impressions, truth)]
    return with_features(make_log(rows, schema=SCHEMA), requests, slots, POSITIONS * count), truth.ravel()


def error(ranker, later, truth):
    """In log odds, as a root mean square."""
    return np.sqrt(
        np.average((logit(ranker.score(later.lists).click_rates) - logit(truth)) ** 2, weights=truth)
    )


@pytest.fixture(scope="module")
def learned():
    return fit(planted(2500, 0)[0])


def test_curves_crosses_and_comparisons_are_found(learned):
    later, truth = planted(500, 1)
    assert error(learned, later, truth) < 0.18
    assert error(fit(planted(2500, 0)[0], off=[Feature.CROSSES, Feature.TREES]), later, truth) > 0.3
    names = {family["name"] for family in learned.model.manifest["families"]}
    crosses = [{"request[segment]", "slot[price]"}, {"request[user]", "slot[brand]"}]
    assert all(cross in [set(name.split(" x ")) for name in names] for cross in crosses)
    assert "slot[price] against its list" in names


def test_each_columns_worth_is_told_and_a_useless_one_is_left_alone(learned):
    manifest = learned.model.manifest
    worth = {feature["name"]: feature["worth"] for feature in manifest["features"]}
    assert min(worth["pctr"], worth["price"], worth["stars"], worth["brand"]) > 0.005
    assert abs(worth["noise"]) < 0.0002
    assert not [
        family for family in manifest["families"] if "noise" in family["name"] and " x " in family["name"]
    ]


def test_positions_that_the_log_lacks_lie_between_and_past_its_own(learned):
    rates = [
        learned.rank("q", [["w"]], positions=[position]).best.click_yield for position in (2, 4, 7, 20, 90)
    ]
    assert np.diff(logit(rates)) == pytest.approx(-0.6 * np.diff(np.log([2, 4, 7, 20, 90])), abs=0.2)


def test_trees_join_where_they_pay():
    def rates(_, ads):
        """Three columns act only together, which no cross of two can say."""
        good = [ad["price"] > 20 and ad["pctr"] > 0.18 and ad["noise"] > 0 for ad in ads]
        return np.where(good, 0.4, 0.05)

    log, _ = planted(1000, 0, rates)
    later, truth = planted(300, 1, rates)
    with_trees = fit(log)
    assert error(with_trees, later, truth) < 0.6 * error(fit(log, off=[Feature.TREES]), later, truth)
    assert with_trees.score(later.lists).click_rates.sum() == pytest.approx(truth.sum(), rel=0.05)


def test_the_served_model_scores_as_the_fit_did(shop, monkeypatch):
    monkeypatch.setattr("cyp_trainer.logistic.selection.PESSIMISM", 0)
    log = shop.train.log
    examples = make_examples(log, np.zeros(len(log), bool), Settings().features, seed=0)
    fitting = DefaultFit(log, examples, shop.train_ads, Settings(), quiet)
    served = Ranker(fitting.final(), warm_options=False).score(fitting._examples.log.lists)
    assert served.click_rates == pytest.approx(fitting.solver.rates, abs=2e-5)


def test_the_log_gives_the_stored_values_of_a_column_that_belongs_to_the_ad():
    schema = DEFAULT_SCHEMA.plus(Column("stars", "ad", "number"), Column("price", "slot", "number"))
    log = make_log([("q", ["a", "b"], [3, 1], 10), ("q", ["b", "a"], [2, 2], 10)], schema=schema)
    slots = [{"stars": 5, "price": 1}, {"price": 2}, {"stars": 2, "price": 3}, {"stars": 5, "price": 4}]
    ranker = fit(with_features(log, of_slots=slots))
    assert ranker.rank("q", [["a", "b"]]).missing_features == ["price"]
    assert ranker.model.arrays["ad_values"][1:, 0].tolist() == [5, 2]


@pytest.mark.parametrize(
    ("draw", "scale"),
    [
        (lambda rng: rng.beta(1, 30, 5000), Scale.LOGIT),
        (lambda rng: rng.lognormal(3, 1, 5000).round(), Scale.LOG),
        (lambda rng: np.append(rng.normal(0, 1, 5000), [np.nan, 1e300, -np.inf]), Scale.LINEAR),
        (lambda rng: rng.choice([0.1, 0.2, 0.3], 5000), Scale.LINEAR),
    ],
)
def test_a_numbers_scale_follows_from_its_values_and_outliers_do_not_stretch_it(draw, scale):
    learned = learn_scale(draw(np.random.default_rng(0)))
    assert learned["scale"] == scale
    assert learned["deviation"] < 2


@pytest.mark.parametrize("placeholder", [0, -1, 9999])
def test_a_value_that_repeats_far_from_the_rest_is_a_placeholder(placeholder):
    numbers = np.random.default_rng(0).normal(5, 0.5, 2000)
    assert "placeholder" not in learn_scale(np.append(numbers, placeholder))
    assert "placeholder" not in learn_scale(np.append(numbers, [numbers.min()] * 50))
    learned = learn_scale(np.append(numbers, [placeholder] * 50))
    assert learned == learn_scale(numbers) | {"placeholder": placeholder}


def test_a_placeholder_scores_as_a_missing_value_does():
    log, _ = planted(600, 0)
    log.lists.features["stars"].values[::50] = -99
    ranker = fit(log)
    yields = [
        ranker.rank("q", [["w"]], ads={"w": {"features": {"stars": stars}}}).best.click_yield
        for stars in (-99, None, -98)
    ]
    assert yields[0] == yields[1] != yields[2]


def test_one_odd_value_does_not_set_the_prior_of_rare_values():
    rng = np.random.default_rng(0)
    brands = [str(brand) for brand in rng.integers(40, size=12_000)] + ["odd"] * 12
    clicks = (rng.random(len(brands)) < 0.1) | (np.array(brands) == "odd")
    rows = [("q", [f"a{n}"], [click], 1) for n, click in enumerate(clicks)]
    log = make_log(rows, schema=DEFAULT_SCHEMA.plus(Column("brand", "slot")))
    ranker = fit(
        with_features(log, [{}] * len(rows), [{"brand": brand} for brand in brands], [1] * len(rows))
    )
    assert ranker.rank("q", [["new"]], features={"brand": "odd"}).best.click_yield < 0.3


def test_work_that_is_cut_up_gives_the_same_model_on_any_number_of_threads(monkeypatch):
    log, _ = planted(240, seed=0)
    whole = fit(log)
    for span in (
        "features.matrices.SPAN_ROWS",
        "logistic.layers.SPAN_ROWS",
        "logistic.own_columns.boosting.SPAN_SLOTS",
    ):
        monkeypatch.setattr(f"cyp_trainer.{span}", 490)
    monkeypatch.setattr("cyp_trainer.logistic.likelihood.SPAN_LISTS", 100)
    monkeypatch.setattr("cyp_trainer.features.matrices._BUFFER_SIZE", 700)
    versions = set()
    for threads in (1, 3):
        monkeypatch.setattr("cyp_trainer.threads.thread_count", lambda count=threads: count)
        cut = fit(log)
        versions.add(cut.version)
    assert len(versions) == 1
    assert cut.score(log.lists).click_rates == pytest.approx(whole.score(log.lists).click_rates, abs=1e-4)
