from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyp_model.ads import Ad
from cyp_model.features.own_values import RowEncoder
from cyp_model.kernels.hashing import keys_of
from cyp_model.requests.sent_ads import read_ads
from cyp_model.schema import Column

NAMES = ["price", "brand", "x" * 40]
ENCODER = RowEncoder(
    [Column(name, "slot", "category" if name == "brand" else "number") for name in NAMES],
)
# Each size that MessagePack has for an integer, on both sides of 0.
EDGES = [
    sign * 2**bits + step for bits in (5, 7, 8, 15, 16, 31, 32, 62) for sign in (1, -1) for step in (-1, 0)
]
NUMBERS = st.sampled_from(EDGES) | st.floats(allow_nan=False) | st.booleans()
TIMES = [datetime(year, 1, 1, microsecond=part, tzinfo=UTC) for year in (1900, 2027) for part in (0, 5)]
ANYTHING = st.recursive(
    NUMBERS
    | st.none()
    | st.just(2**63)
    | st.sampled_from(["", "7", "é" * 20, "x" * 300, b"\xdf" * 9, *TIMES]),
    lambda inner: st.lists(inner, max_size=17) | st.dictionaries(st.sampled_from(NAMES), inner),
    max_leaves=20,
)
FEATURES = st.dictionaries(st.sampled_from([*NAMES, "unknown"]), NUMBERS | ANYTHING)
ADS = st.builds(Ad, title=st.none() | st.just("features"), account=st.none() | st.just(7), features=FEATURES)


def is_plain_number(name, value):
    return name != "brand" and isinstance(value, int | float) and (isinstance(value, float) or value < 2**32)


@given(st.dictionaries(st.text(min_size=1), ADS | st.builds(Ad, features=ANYTHING), max_size=17))
def test_the_kernel_reads_what_python_would(ads):
    values = np.full((len(ads) + 1, len(NAMES)), np.nan)
    unread = set()
    for row, ad in enumerate(ads.values()):
        for name, value in ad.features.items() if isinstance(ad.features, dict) else ():
            if name == "unknown" or not (value is None or is_plain_number(name, value)):
                unread.add(name)
            elif value is not None:
                values[row, NAMES.index(name)] = value

    def picked(items, mask):
        return set() if mask is None else set(np.array(items, object)[mask])

    sent = read_ads(ads, ENCODER)
    assert sent.keys.tolist() == keys_of(list(ads)).tolist()
    np.testing.assert_array_equal(sent.values, values)
    assert picked([*NAMES, "unknown"], sent.unread) == unread
    assert picked(list(ads), sent.with_text) == {key for key, ad in ads.items() if ad.title or ad.account}


def test_a_name_that_is_no_text_is_unknown():
    sent = read_ads({"a": Ad(features={2**20: 1, "price": 3})}, ENCODER)
    assert (sent.values[0, 0], sent.unread.tolist()) == (3, [False, False, False, True])


@pytest.mark.parametrize("price", [2**70, np.float64(2)])
def test_what_messagepack_cannot_hold_is_left_to_python(price):
    sent = read_ads({"a": Ad(features={"price": price})}, ENCODER)
    assert sent.unread.all()
    assert sent.with_text.all()


def test_no_other_field_of_an_ad_is_taken_for_its_features():
    assert [name for name in Ad.__struct_fields__ if name.startswith("f")] == ["features"]
