"""Splits each slot's score among the feature families, by scoring the list with one family at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cyp_model.features.families import PARTS
from cyp_model.features.fields import Stage
from cyp_model.features.terms import LIST, RIVALRY, Target
from cyp_model.options.wording import ExplainedSlot, about
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.requests.messages import ComposedList, Contribution, Explanation, SlotExplanation, Topic
from cyp_model.scoring.ads import ScoredAds, encode_and_pack
from cyp_model.scoring.lists import score_list_of

FEATURES_NAMED = 8
TOPICS_NAMED = 3
TOPIC_WORDS = 5
_RIVALRY = slice(RIVALRY, RIVALRY + 2)


def explain(encoded: EncodedRequest, best: ComposedList) -> Explanation:
    if not best.ads:
        return Explanation(slots=[], list_score=0.0)
    snapshot = encoded.snapshot
    shown = np.array([encoded.ids.index(ad_id) for ad_id in best.ads])
    texts = snapshot.encoder.texts(best.ads, encoded.request.ads)
    families = list(snapshot.families_alone)
    by_family = np.reshape([*_family_scores(encoded, shown, texts)], (len(families), len(shown)))
    in_part = np.array([[family.part == part for family in families] for part in PARTS])

    slots = []
    for position, scores in enumerate(by_family.T):
        topics = _topics(encoded.ads.records[shown[position]], snapshot.model.manifest["topics"])
        slot = ExplainedSlot(encoded, best.ads, position, snapshot.lines.to_ad(texts[position]), topics)
        parts = dict(zip(PARTS, (in_part @ scores).tolist(), strict=True))
        largest = [n for n in np.argsort(-abs(scores), kind="stable")[:FEATURES_NAMED] if scores[n]]
        features = [
            Contribution(families[n].name, about(families[n], slot), families[n].part, float(scores[n]))
            for n in largest
        ]
        slots.append(
            SlotExplanation(
                ad=best.ads[position],
                click_rate=best.click_rates[position] if best.click_rates else None,
                score=sum(parts.values()),
                parts=parts,
                features=features,
                topics=topics,
            )
        )
    return Explanation(slots=slots, list_score=float(encoded.ads.terms[-1, LIST]))


def _family_scores(encoded: EncodedRequest, shown: np.ndarray, texts: list[bytes]) -> Iterator[np.ndarray]:
    """For each family, what it adds to each slot's score."""
    snapshot = encoded.snapshot
    ids = encoded.ids_of(shown)
    keys = encoded.keys[shown]
    slots = np.arange(len(shown))

    def slot_scores(ads: ScoredAds) -> np.ndarray:
        return score_list_of(snapshot.boxed, ads, slots).scores

    for family, boxed in snapshot.families_alone.items():
        # A record holds the sum of all the ad stage's families, so one of them needs records of its own.
        inputs = encoded.inputs
        if family.stage == Stage.AD:
            inputs = inputs._replace(sent_records=b"".join(encode_and_pack(boxed, keys, texts)))
        alone = encoded.score_again(boxed, ids, inputs)
        if family.target != Target.RIVALRY:
            yield slot_scores(alone)
            continue
        # Its weights multiply the rivals' click rates, which take the whole model to tell.
        whole = alone._replace(terms=encoded.ads.terms[[*shown, -1]])
        whole.terms[:, _RIVALRY] = 0
        without = slot_scores(whole)
        whole.terms[:, _RIVALRY] = alone.terms[:, _RIVALRY]
        yield slot_scores(whole) - without


def _topics(record: Any, words: list[list[str]]) -> list[Topic]:
    count = record["topic_count"]
    weighted = zip(record["codes"][:count].tolist(), record["topics"][:count].tolist(), strict=True)
    return [
        Topic(words=words[topic][:TOPIC_WORDS], weight=weight)
        for weight, topic in sorted(weighted, reverse=True)[:TOPICS_NAMED]
        if weight > 0 and topic < len(words)
    ]
