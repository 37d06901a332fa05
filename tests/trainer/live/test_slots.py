"""A log row must be all that the learner needs to see a request as the service did."""

import msgspec
import numpy as np
import pytest
from scipy.special import expit

from cyp_model import Ranker
from cyp_trainer.live.archive import Archive
from cyp_trainer.live.joining import Joiner
from cyp_trainer.live.overlay_fit import FitSettings, OverlayFit
from cyp_trainer.live.rows import rows_of
from cyp_trainer.live.slots import request_features, shown_lists
from cyp_trainer.online.slots import describe_slots
from cyp_trainer.reading import ReadOptions, read_log
from tests.trainer.live.events import click, entry, impression

LATER = 2**32


@pytest.fixture(scope="module")
def served(shop, shop_model):
    """A model with columns of its own, and its log rows for requests with positions and changing ad text."""
    ranker = Ranker(shop_model)
    requests = shop.requests(40)
    for n, request in enumerate(requests[::2]):
        request["features"]["discount"] = 0.3
        for ad in request["ads"].values():
            ad["title"] = f"{request['query']} {n}"
    answers = [ranker.compose(**request, min_depth=2, log=True) for request in requests]
    return ranker, [msgspec.to_builtins(answer.log) for answer in answers]


def joined_rows(**parts):
    joiner = Joiner()
    joiner.add(entry(LATER, **parts))
    joined = joiner.settle(LATER)
    return joined, rows_of([item.shown for item in joined])


def test_the_learner_scores_a_row_as_it_was_served(served):
    ranker, logged = served
    _, rows = joined_rows(impressions=logged)
    lists = shown_lists(ranker.snapshot, rows, request_features(rows))
    scores = describe_slots(ranker.snapshot.boxed, ranker.snapshot.boxed, lists).scores
    assert expit(scores) == pytest.approx(np.concatenate([row["click_rates"] for row in logged]), rel=1e-5)


def test_rows_come_back_whole_from_entries_that_have_different_fields():
    joiner = Joiner()
    joiner.add(entry(LATER, impressions=[impression("a", device=2**70), impression("b", query="lamp")]))
    joiner.add(entry(LATER, impressions=[impression("c", ads=[], ad_features=[], bids={"x": 1})]))
    rows = rows_of([item.shown for item in joiner.settle(LATER)]).take([2, 1, 0])
    assert rows.columns == {
        "query": ["kettle", "lamp", "kettle"],
        "device": [None, None, str(2**70)],
        "ad_features": [b"[]", None, None],
        "bids": [b'{"x":1.0}', None, None],
    }
    assert rows["arm"] == [None] * 3


@pytest.mark.parametrize("price", ["cheap", [1], 10**400])
def test_a_feature_of_the_wrong_kind_costs_only_its_own_impression(served, price):
    ranker, logged = served
    wrong = logged[0] | {"request_id": "wrong", "ad_features": [{"price": price}] * len(logged[0]["ads"])}
    fit = OverlayFit(ranker, FitSettings(), 0, 0)
    fit.learn(*joined_rows(impressions=[logged[1], wrong, logged[2]]))
    assert fit.impressions == 2


def test_training_reads_the_archives_features_positions_and_late_conversions(served, tmp_path):
    ranker, logged = served
    outcome = click(logged[0]["request_id"], logged[0]["ads"][1], time=logged[0]["time"], value=7)
    archive = Archive(tmp_path, retention_seconds=0)
    for outcomes in ({}, {"clicks": [outcome]}, {"clicks": [outcome], "conversions": [outcome]}):
        _, rows = joined_rows(impressions=logged, **outcomes)
        archive.add(rows)
        archive.write(LATER)
    log = read_log([tmp_path], ReadOptions(schema=ranker.model.schema, conversions="conversions"))
    assert (log.impressions.sum(), log.clicks.sum(), np.nansum(log.conversions.values)) == (40, 1, 7)
    assert sorted(log.lists.position + 1) == sorted(n for row in logged for n in row["positions"])
    prices = [ad["price"] for row in logged for ad in row["ad_features"] if ad.get("price") is not None]
    read = log.lists.features["price"].values
    assert sorted(read[~np.isnan(read)]) == pytest.approx(sorted(prices))
