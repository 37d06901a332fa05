"""Stores that earlier releases wrote must open, and score as they did. Add folders; never rewrite one."""

import json
from pathlib import Path

import pytest
from scipy.special import expit

from cyp_model import Ranker
from cyp_model.format.model import FORMAT_VERSION, Model
from cyp_model.stores import open_store

STORED = Path(__file__).with_name("stored")
MODELS = sorted(STORED.glob("*/*/"))


def test_every_format_has_stored_models():
    assert all((STORED / f"format-{version}").is_dir() for version in range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_a_stored_model_scores_as_when_it_was_written(folder):
    ranker = Ranker.load(folder.parent, folder.name)
    for line in (folder.parent / "answers.jsonl").read_text().splitlines():
        case = json.loads(line)
        request = case["request"]
        answers = zip(request["lists"], ranker.rank(**request).click_yields, case[folder.name], strict=True)
        for ads, click_yield, as_written in answers:
            # A stored ad that is sent with other words is no longer the stored ad, and loses history.
            is_rewritten = "a0" in ads and "a0" in request["ads"]
            assert click_yield == pytest.approx(as_written, rel=1e-2 if is_rewritten else 1e-5)


def test_a_migrated_model_keeps_its_version_and_can_be_shared_or_stored_again(tmp_path):
    store = open_store(STORED / "format-1")
    model = store.load()
    assert model.version == store.state().active
    shared = Model.from_bytes(model.blob, model.version)
    assert shared.blob == shared.stored_blob != model.stored_blob
    assert Ranker(shared, warm_options=False).version == model.version
    assert open_store(tmp_path).publish(model).version == open_store(tmp_path).load().version == model.version


def test_a_migrated_model_knows_its_ads_text_and_their_advertisers():
    """The ads of this model are on acme.com, shop.acme.com and bbc.com.au, by turns."""
    ranker = Ranker.load(STORED / "format-1-every-feature")
    assert [ad.domain for ad in ranker.encoder.ads(["a0", "a1", "a2"])] == [
        "acme.com",
        "shop.acme.com",
        "bbc.com.au",
    ]
    assert len(ranker.compose("kettle", ["a0", "a1"], one_per_advertiser=True).best.ads) == 1
    assert ranker.compose("kettle", ["a0", "a1"], blocked_domains=["shop.acme.com"]).best.ads == ["a0"]
    slot = ranker.rank("acme kettle", [["a1", "a2"]], explain=True).explanation.slots[0]
    assert expit(slot.score) == pytest.approx(slot.click_rate, rel=1e-4)
