"""What the one scorer serves is the paper's f(q, a), calibrated."""

from dataclasses import replace

import numpy as np
import pytest

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.features.arrays import frozen
from cyp_model.features.text import short_key
from cyp_model.features.tokens import words
from cyp_model.features.topics import MIN_CODE, infer_code
from cyp_model.format.model import Model
from cyp_model.kernels.hashing import keys_of
from cyp_trainer.evaluation import Judge
from cyp_trainer.paper.descent import Descent
from cyp_trainer.paper.examples import MAX_BLOCK, pool
from cyp_trainer.paper.fitting import PaperFit
from cyp_trainer.paper.inputs import AD_WORDS, QUERY_WORDS, Inputs
from cyp_trainer.paper.settings import Loss, PaperSettings
from cyp_trainer.train import train
from tests.builders import make_lists, make_log
from tests.trainer.one_click import at_most_one, calibration, one_click_log

RANK = 8


@pytest.fixture(scope="module")
def inputs(market):
    return Inputs(market.train, market.train_ads, RANK, 0)


def distinct(text):
    """The scorer tells an ad's words apart by short keys, and keeps the first of two that collide."""
    return list(
        {short_key(key): word for key, word in zip(keys_of(text[::-1]), text[::-1], strict=True)}.values()
    )


def plain_yield(result, query, ad_ids, ads):
    """From the strings themselves, whether or not training saw them."""
    inputs = result.inputs
    p = result.descent.parameters
    g = result.calibration
    settings = result.settings
    lists = inputs.pooled.lists
    has_words = settings.parts != "lb"

    def word_score(family, keys, weights, text):
        return sum(weights[keys == key].sum() for key in family.keys(keys_of(text))) / len(text) ** 0.5

    f = p.intercept[0]
    q = lists.queries.index(query) if query in lists.queries else None
    if has_words:
        f += word_score(QUERY_WORDS, inputs.query_word_keys, p.query_word + g.query_word, words(query))
    f += 0 if q is None else g.query_bias[q]
    for i, ad_id in enumerate(ad_ids):
        text = words(f"{ads[ad_id].title} {ads[ad_id].body}")
        code, factors = np.zeros((2, 16), "f4")
        f += p.position[i] + (0 if q is None else p.query_bias[q, i])
        if has_words:
            f += word_score(AD_WORDS, inputs.ad_word_keys, p.ad_word[i], distinct(text))
        if ad_id in lists.ad_ids:
            a = lists.ad_ids.index(ad_id)
            f += p.ad_bias[a, i] + p.coec[i] * result.coec[a]
            code, factors = (table[a] if len(table) else 0 for table in (p.codes, p.ad_factors))
        elif result.descent.coding:
            coding = result.descent.coding
            vocabulary = inputs.topics.vocabulary
            known = np.array([vocabulary.index(word) for word in text if word in vocabulary], np.int64)
            dictionary = frozen(np.column_stack([coding.dictionary[:, :RANK], coding.background]))
            infer_code(dictionary, known, code[:RANK], np.empty(RANK, "f4"))
            code[code < MIN_CODE] = 0
            factors = code * (settings.topics != "tcf")
        if len(p.topic):
            f += p.topic[i] @ code
        if len(p.ad_factors) and q is not None:
            f += (p.query_factors[q] + p.deviations[q, i]) @ factors
    return g.scale * np.logaddexp(0, g.slope * f + g.shift)


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"parts": "lb"},
        {"parts": "lb+fm", "topics": "tcf", "loss": "huber"},
        {"topics": "none", "ctr_regularisation": False, "loss": "gaussian"},
        {"topics": "tcf", "penalty": "l1", "loss": "mrc"},
        {"topics": "tcl-regularised", "loss": "svr"},
    ],
    ids=str,
)
def test_the_served_score_is_the_papers(variant, inputs, market):
    result = PaperFit(inputs, PaperSettings(rank=RANK, **variant))
    ranker = Ranker(Model.from_bytes(result.model().to_bytes()))
    lists = market.test.lists
    assert ranker.cold(lists.ad_ids).any()
    assert ranker.unseen(lists.queries).any()
    expected = [
        plain_yield(result, lists.queries[q], lists.ads_of(n), market.ads) for n, q in enumerate(lists.query)
    ]
    assert ranker.score(lists, market.ads).click_yields == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("loss", Loss)
def test_every_loss_chooses_good_lists_and_is_calibrated(loss, inputs, market):
    model = PaperFit(inputs, PaperSettings(rank=RANK, loss=loss)).model()
    scores = Ranker(model).score(market.test.lists, market.ads)
    measures = Judge(market.test, market.truth(market.test.lists).click_yields).measure(scores)
    assert scores.click_yields.min() > 0
    assert measures["rgcy@1"].value > 0.3
    assert measures["calibration"].value == pytest.approx(1, abs=0.1)
    assert model.manifest["learning_curve"][-1] < 0.8 * model.manifest["learning_curve"][0]
    assert np.linalg.eigvalsh(model.manifest["omega"]).min() > 0


def test_the_seed_decides_the_model(market):
    first, again, other = (
        train(market.train, market.ads, PaperSettings(epochs=2, seed=s)) for s in (0, 0, 1)
    )
    assert first.version == again.version != other.version


def test_list_totals_are_enough(market):
    totals = replace(market.train, slot_clicks=market.train.slot_clicks * np.nan)
    scores = Ranker(train(totals, market.train_ads, PaperSettings())).score(market.test.lists, market.ads)
    assert Judge(market.test).measure(scores)["rgcy@1"].value > 0.3


@pytest.mark.parametrize("loss", ["gaussian", "warp"])
@pytest.mark.parametrize(
    "rows",
    [
        [("q", ["a"], [1], 2)],
        [("", ["a", "b"], [0, 0], 5), ("", [], [], 5), ("", ["b"], [0], 5)],
        [("q", list("abcdefghij"), [9] * 10, 10), ("q", list("jihgfedcba"), 30, 1)],
        [("rare", ["a", "b"], [900, 900], 1000), ("rare", ["b"], [1], 1000), ("q", ["c"], [100], 4e9)],
    ],
    ids=["one row", "no clicks", "deep", "lopsided"],
)
def test_odd_logs_give_a_usable_model(rows, loss):
    ads = {"a": Ad(title="red red shoes")}
    ranker = Ranker(train(make_log(rows), ads, PaperSettings(loss=loss)))
    yields = ranker.score(make_lists([(rows[0][0], ["a"]), ("new", ["a", "b", "x", "y"])])).click_yields
    assert np.all((yields >= 0) & (yields < 50))


def test_the_manifest_names_the_variant_that_was_fitted():
    settings = train(make_log([("q", ["a"], [1], 2)]), {}, PaperSettings(parts="lb+fm")).manifest["settings"]
    assert (settings["topics"], settings["ctr_regularisation"], settings["loss"]) == ("none", False, "warp")
    for wrong in ({"rank": 17}, {"epochs": 0}, {"loss": "hinge"}):
        with pytest.raises(CypError, match="choose"):
            PaperSettings(**wrong)


def test_repeats_are_pooled_and_a_large_query_is_dealt_into_blocks():
    rows = [("q", [f"a{n}", "b"], [n, 1], 200) for n in range(MAX_BLOCK + 10)]
    pooled, blocks = pool(
        make_log(rows * 2, times=[0] * len(rows) + [86400] * len(rows)), np.random.default_rng(0)
    )
    assert blocks.tolist() == [0, MAX_BLOCK, MAX_BLOCK + 10]
    for row in range(len(pooled)):
        assert pooled.slot_clicks[2 * row : 2 * row + 2] == pytest.approx(
            [2 * int(pooled.lists.ads_of(row)[0][1:]), 2]
        )


@pytest.mark.parametrize("loss", Loss)
def test_a_log_of_one_click_a_list_is_predicted_within_two_percent(loss):
    log = one_click_log(at_most_one, 10, lists=500)
    assert calibration(Ranker(train(log, {}, PaperSettings(loss=loss))), log) == pytest.approx(1, abs=0.02)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("parts", ["lb+fm+im", "lb+fm"], ids=["overflows", "stays finite"])
def test_a_descent_that_diverges_gives_no_model(parts, market):
    with pytest.raises(CypError, match="did not converge"):
        train(market.train, market.train_ads, PaperSettings(parts=parts, learning_rate=1000, epochs=3))


def test_training_descends_for_the_slope_the_trial_and_the_model(market, monkeypatch):
    rates = []
    epoch = Descent.epoch
    monkeypatch.setattr(Descent, "epoch", lambda descent, rate: (rates.append(rate), epoch(descent, rate)))
    done = []
    train(market.train, {}, PaperSettings(epochs=2), progress=lambda stage, share: done.append(share))
    assert rates == [1, 0.5] * 3
    assert done == sorted(done) and done[-1] == 1
