import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyp_model.errors import RequestError
from cyp_model.kernels.hashing import keys_of
from cyp_model.requests.messages import RankRequest
from cyp_model.requests.numbering import number_ads, pack_ids

# Each size of MessagePack's length prefix, and integers of any size.
IDS = st.sampled_from(["7", "x" * 31, "x" * 32, "x" * 255, "x" * 256, "鞋" * 256]) | st.text(min_size=1)


@given(st.lists(st.lists(IDS, max_size=20), min_size=1, max_size=40), st.sampled_from([[], [7], [-1, 2**70]]))
def test_it_numbers_ads_as_a_dict_would(lists, integers):
    lists = [*lists, integers] * 2
    assert number_ads(pack_ids(lists)).all_text == (not integers)
    keys, places, slots, starts, repeating, _ = number_ads(pack_ids([list(map(str, ads)) for ads in lists]))
    ids = [str(lists[n][position]) for n, position in places]
    assert ids == list(dict.fromkeys(str(ad) for ads in lists for ad in ads))
    assert keys.tolist() == keys_of(ids).tolist()
    assert len(starts) == len(lists) + 1
    assert repeating == [*(len(set(ads)) < len(ads) for ads in lists), True].index(True)
    for n, ads in enumerate(lists):
        assert [ids[row] for row in slots[starts[n] : starts[n + 1]]] == list(map(str, ads))


@pytest.mark.parametrize("depth", [5, 11, 16])
def test_a_deep_list_is_named(ranker, depth):
    with pytest.raises(RequestError) as refusal:
        ranker.answer(RankRequest(query="", lists=[["a"], list(map(str, range(depth)))]))
    assert (refusal.value.code, refusal.value.field) == ("list_too_deep", "lists[1]")
