import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyp_model.ads import Ad
from cyp_model.features.ad import ad_line, ad_of
from cyp_model.features.tokens import words
from cyp_model.kernels.hashing import keys_of
from cyp_model.kernels.index import build_index, find_all, number_keys
from cyp_model.schema.text import normalise
from tests.model import reference

KEYS = st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 50), max_size=300)


@pytest.mark.parametrize("spelling", ["CAFÉ  straße", " cafe\u0301\tSTRASSE\n", "ｃａｆé\u00a0strasse"])
def test_case_spacing_and_unicode_form_do_not_matter(spelling):
    assert normalise(spelling) == "café strasse"


@given(st.text())
def test_normalised_text_is_one_line_and_stays_as_it_is(text):
    once = normalise(text)
    assert once == normalise(once) == " ".join(once.split())


@given(st.text("abZ09éЖ東京のカ한 -_,.!“—。😀", max_size=60))
def test_words_match_the_reference(text):
    assert words(text) == reference.words(text)


def test_text_without_spaces_is_split_into_characters():
    assert words("東京のホテル、iPhone15ケース") == [*"東京のホテル", "iphone15", *"ケース"]


@given(st.lists(st.text(), max_size=5))
def test_keys_match_the_reference(texts):
    assert keys_of(texts).tolist() == [reference.key(text) for text in texts]


@given(KEYS, KEYS)
def test_the_index_is_a_dict(stored, others):
    rows = {key: row for row, key in enumerate(stored)}
    index = build_index(np.array(stored, np.uint64), np.arange(len(stored)))
    found = find_all(index, np.array(stored + others, np.uint64))
    assert found.tolist() == [rows.get(key, -1) for key in stored + others]


@given(KEYS)
def test_keys_are_numbered_in_order_of_first_use(keys):
    numbers, distinct = number_keys(np.array(keys, np.uint64))
    assert distinct.tolist() == list(dict.fromkeys(keys))
    assert distinct[numbers].tolist() == keys


def test_given_fields_win_over_stored_ones_one_by_one():
    stored = ad_line(Ad(title="Old", body="Kept", account="A", keyword="shoes"))
    merged = ad_of(ad_line(Ad(title="New\nline", account=7, keyword=""), stored))
    assert merged == Ad(title="new line", body="kept", account="7")


@pytest.mark.parametrize(
    "url", ["HTTPS://www.Example.com/Sale", "//example.com/a//b", "example.com:443", "example.com?a"]
)
def test_a_display_url_is_its_domain(url):
    assert ad_of(ad_line(Ad(domain=url))).domain == "example.com"
