from pathlib import Path

import msgspec
import numpy as np
import pytest

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.errors import RequestError
from cyp_model.options.log_row import request_of
from cyp_trainer.train import train
from tests.builders import make_log

SUBJECTS = 6
POOL = 25
PHRASES = ["free delivery today", "rated five stars", "lowest prices around", "order now and save"]


def ad_about(subject, rng):
    words = [f"thing{subject}x{n}" for n in rng.choice(15, 3, replace=False)]
    return Ad(title=" ".join(words), body=" ".join(rng.choice(PHRASES, 2, replace=False)))


@pytest.fixture(scope="module")
def ranker():
    """No query has a word of any ad. Only ads of its subject are shown for it, but for one stray."""
    rng = np.random.default_rng(0)
    ads = {f"s{subject}-{n}": ad_about(subject, rng) for subject in range(SUBJECTS) for n in range(POOL)}
    rows = [("buy wish0", ["s0-0", "s0-dud", "s1-0"], [200, 0, 120], 2000)]
    for subject in range(SUBJECTS):
        for opening in ("buy", "find", "best", "cheap"):
            for _ in range(8):
                ids = [f"s{subject}-{n}" for n in rng.choice(POOL, 3, replace=False)]
                rows.append((f"{opening} wish{subject}", ids, rng.binomial(200, [0.1, 0.07, 0.05]), 200))
    return Ranker(train(make_log(rows), ads | {"s0-dud": ad_about(0, rng)}), warm_options=False)


def cold_ads():
    rng = np.random.default_rng(1)
    return {f"new{subject}-{n}": ad_about(subject, rng) for subject in range(SUBJECTS) for n in range(3)}


@pytest.mark.parametrize("query", ["buy wish2", "wish2 in a query that is new"])
def test_a_cold_ad_that_shares_no_word_is_told_from_those_of_other_topics(ranker, query):
    ads = cold_ads()
    response = ranker.rank(query, [[ad] for ad in ads], ads, relevances=True)
    on_topic = np.array([ad.startswith("new2") for ad in ads])
    relevances = np.array([response.relevances[ad] for ad in ads])
    scores = np.array(response.click_yields)
    assert relevances[on_topic].min() > 0.7 and relevances[~on_topic].max() < 0.15
    assert scores[~on_topic].max() < 0.7 * scores[on_topic].min()


def test_clicks_outweigh_the_text_either_way_until_an_ad_is_rewritten(ranker):
    relevances = ranker.compose("buy wish0", ["s0-dud", "s1-0", "s1-1"], relevances=True).relevances
    assert relevances["s1-0"] > 0.8 and relevances["s0-dud"] < 0.3 and relevances["s1-1"] < 0.15
    rewritten = {"s1-0": {"title": "thing3x1 thing3x2", "body": "something else"}}
    assert ranker.compose("buy wish0", ["s1-0"], rewritten, relevances=True).relevances["s1-0"] < 0.15


def test_no_text_cannot_be_judged_but_text_with_no_words_is_irrelevant(ranker):
    response = ranker.compose(
        "buy wish0", ["stranger", "blank"], {"blank": {"title": "???"}}, relevances=True
    )
    assert response.relevances["stranger"] == 0.5 and response.relevances["blank"] < 0.15


def test_the_manifest_has_no_word_of_a_query(ranker):
    assert "wish" not in str(ranker.model.manifest) and "thing0x" in str(ranker.model.manifest["topics"])


def test_composing_leaves_out_what_is_under_the_floor_whatever_it_bids(ranker):
    bids = {"s0-1": 1, "s3-1": 1000}
    options = {"bids": bids, "objective": "revenue", "auction": {}}
    assert "s3-1" in ranker.compose("buy wish0", list(bids), **options).best.ads
    assert ranker.compose("buy wish0", list(bids), min_relevance=0.2, **options).best.ads == ["s0-1"]
    assert ranker.compose("buy wish5", list(bids), min_relevance=0.2, **options).best.ads == []
    for demand in ({"pinned": {"s3-1": 1}}, {"min_depth": 2}):
        with pytest.raises(RequestError, match="min_relevance"):
            ranker.compose("buy wish0", list(bids), min_relevance=0.2, **demand)


def test_a_list_with_an_irrelevant_ad_neither_wins_nor_sets_a_price_nor_is_explored(ranker):
    lists = [["s3-1"], ["s0-1", "s3-1"], ["s0-1"]]
    options = {"bids": {"s0-1": 1, "s3-1": 1000}, "objective": "revenue", "min_relevance": 0.2}
    best = ranker.rank("buy wish0", lists, auction={"reserve": 0.1}, **options).best
    assert (best.index, best.prices) == (2, [0.1])
    explored = ranker.rank("buy wish0", lists, explore={"rate": 1, "within": 1}, request_id="r", **options)
    assert (explored.best.index, explored.propensity) == (2, 1)


def test_ranking_shows_nothing_if_every_list_is_barred_and_its_log_row_repeats_that(ranker):
    response = ranker.rank("buy wish0", [["s3-1"], ["s0-1", "s3-1"]], min_relevance=0.2, log=True)
    assert (response.best.index, response.best.ads, response.best.click_yield) == (None, [], 0)
    assert len(response.click_yields) == 2
    assert ranker.answer(request_of(msgspec.to_builtins(response.log))).best.ads == []


def test_a_query_that_no_ad_is_about_gets_no_ads(market, model):
    ranker = Ranker(model, warm_options=False)
    query = market.train.lists.queries[0]
    ads = {ad: market.ads[ad] for ad in market.pool(query)}
    assert ranker.compose("funeral homes", list(ads), ads, min_relevance=0.2).best.ads == []
    assert ranker.compose(query, list(ads), ads, min_relevance=0.2).best.ads


def test_a_model_of_the_first_format_goes_by_the_words():
    ranker = Ranker.load(Path(__file__).parents[1] / "format/stored/format-1")
    ads = {"on": {"title": "Funeral homes near you"}, "off": {"title": "Cheap kettles"}}
    relevances = ranker.compose("funeral homes", list(ads), ads, relevances=True).relevances
    assert relevances["on"] > 0.9 and relevances["off"] < 0.2
