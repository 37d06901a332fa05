"""Splits each slot's score among the feature families, by scoring the list with one family at a time."""

from collections.abc import Iterator

import numpy as np

from cyp_model.features.ad import ad_of
from cyp_model.features.families import PARTS, Family
from cyp_model.features.fields import Level
from cyp_model.kernels.hashing import keys_of, pack
from cyp_model.layout import LIST, RIVALRY, Target
from cyp_model.options.wording import Slot, about
from cyp_model.requests.messages import ComposedList, Explanation, Feature, SlotExplanation, Topic
from cyp_model.scene import Scene
from cyp_model.scoring.profiles import build_profiles, encode_ads
from cyp_model.scoring.reducer import new_board, reduce_list

FEATURES_NAMED = 8
TOPICS_NAMED = 3
TOPIC_WORDS = 5
_RIVALRY = slice(RIVALRY, RIVALRY + 2)


def explain(scene: Scene, best: ComposedList, shown: np.ndarray) -> Explanation:
    if not best.ads:
        return Explanation(slots=[], list_score=0.0)
    scene = scene._replace(ids=best.ads, records=scene.records[shown])
    ranker, lines = scene.ranker, scene.ranker.encoder.lines(scene.ids, scene.request.ads)
    profiles = scene.board()[0].profiles
    families = [family for family, _ in ranker.family_tables]
    shares = np.reshape([*_family_scores(scene, lines, profiles)], (len(families), len(lines)))
    in_part = np.array([[family.part == part for family in families] for part in PARTS])

    slots = []
    for position, (line, column) in enumerate(zip(lines, shares.T, strict=True)):
        topics = _topics(scene, position)
        slot = Slot(scene, position, ad_of(line), topics)
        parts = dict(zip(PARTS, (in_part @ column).tolist(), strict=True))
        largest = np.argsort(-abs(column), kind="stable")[:FEATURES_NAMED]
        slots.append(
            SlotExplanation(
                ad=scene.ids[position],
                click_rate=best.click_rates[position] if best.click_rates else None,
                score=sum(parts.values()),
                parts=parts,
                features=[_feature(families[n], column[n], slot) for n in largest if column[n]],
                topics=topics,
            )
        )
    return Explanation(slots=slots, list_score=float(profiles[-1, LIST]))


def _family_scores(scene: Scene, lines: list[bytes], whole: np.ndarray) -> Iterator[np.ndarray]:
    """What each family adds to each slot's score."""
    records, keys, text = scene.records.copy(), keys_of(scene.ids), pack(lines)
    for family, tables in scene.ranker.family_tables:
        # A record holds the sum of the families that read only the ad.
        records["profile"] = encode_ads(tables, keys, *text)["profile"] if family.level == Level.AD else 0
        alone = build_profiles(tables, scene.line, scene.time, records)[0]
        if family.target != Target.RIVALRY:
            yield _slot_scores(scene, alone)
        else:  # Its weights multiply the rivals' click rates, which take the whole model to tell.
            with_it, without = whole.copy(), whole.copy()
            with_it[:, _RIVALRY], without[:, _RIVALRY] = alone[:, _RIVALRY], 0
            yield _slot_scores(scene, with_it) - _slot_scores(scene, without)


def _slot_scores(scene: Scene, profiles: np.ndarray) -> np.ndarray:
    board = new_board(scene.ranker.tables.form, scene.records, profiles)
    reduce_list(board, np.arange(len(scene.ids)))
    return board.scores[: len(scene.ids)]


def _feature(family: Family, score: float, slot: Slot) -> Feature:
    return Feature(name=family.name, about=about(family, slot), part=family.part, score=float(score))


def _topics(scene: Scene, position: int) -> list[Topic]:
    record, words = scene.records[position], scene.ranker.model.manifest["topics"]
    count = record["topic_count"]
    weighted = zip(record["codes"][:count].tolist(), record["topics"][:count].tolist(), strict=True)
    return [
        Topic(words=words[topic][:TOPIC_WORDS], weight=weight)
        for weight, topic in sorted(weighted, reverse=True)[:TOPICS_NAMED]
        if weight > 0 and topic < len(words)
    ]
