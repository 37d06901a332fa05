from dataclasses import replace

import numpy as np
import pytest

from cyp_model.lists import FeatureColumn
from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_trainer.checks.features import describe_features, lost_features
from cyp_trainer.simulator import Marketplace
from cyp_trainer.simulator.marketplace import SCHEMA

SHOP = Marketplace(30, requests=500)
LOG = SHOP.train.log
PRICE = LOG.lists.features["price"].values


def lost(ads=SHOP.ads, schema=SCHEMA, **columns):
    log = replace(LOG, lists=replace(LOG.lists, schema=schema, features=LOG.lists.features | columns))
    before = describe_features(LOG, SHOP.ads)
    return "; ".join(lost_features(schema, describe_features(log, ads), SCHEMA, before))


def with_price(*columns):
    return DEFAULT_SCHEMA.plus(*(column for column in SCHEMA.added if column.name != "price"), *columns)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"schema": with_price()}, "price is not among the features"),
        ({"price": FeatureColumn(PRICE * np.nan)}, "price has a value in 0.0% of the log, against 100.0%"),
        ({"price": FeatureColumn(PRICE * 0)}, "price has one value throughout"),
        ({"user_id": FeatureColumn(np.zeros(len(LOG), np.int32), [""])}, "user_id has a value in 0.0%"),
        ({"ads": {}}, "rating has a value in 0.0%"),
        ({"schema": with_price(Column("price", "slot", "category"))}, "price is now the ad's category"),
    ],
)
def test_a_lost_feature_is_named(change, cause):
    assert lost(**change).startswith(cause)


def test_a_feature_may_thin_out_move_to_the_ad_or_be_out_of_season():
    assert not lost(price=FeatureColumn(np.where(np.median(PRICE) < PRICE, PRICE, np.nan)))
    assert not lost(schema=with_price(Column("price", "ad", "number"), Column("new", "ad")))
    assert not lost(discount=FeatureColumn(PRICE * 0))
