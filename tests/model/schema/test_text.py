import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyp_model.ads import Ad
from cyp_model.features.lines import Lines
from cyp_model.features.tokens import words
from cyp_model.schema import DEFAULT_SCHEMA
from cyp_model.schema.text import normalise
from tests.model import reference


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


def test_given_fields_win_over_stored_ones_one_by_one():
    lines = Lines(DEFAULT_SCHEMA)
    stored = lines.of_ad(Ad(title="Old", body="Kept", account="A", keyword="shoes"))
    merged = lines.to_ad(lines.of_ad(Ad(title="New\nline", account=7, keyword=""), stored))
    assert merged == Ad(title="new line", body="kept", account="7")
