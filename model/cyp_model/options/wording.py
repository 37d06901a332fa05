"""Says which values a feature family read in a slot. A model holds only their hashes."""

from collections.abc import Iterator, Sequence
from time import gmtime, strftime
from typing import NamedTuple

from cyp_model.ads import AD_FIELDS, Ad
from cyp_model.features.families import Family
from cyp_model.features.fields import FIELD_NAMES, MAX_HISTORIES, Field, Level, level_of
from cyp_model.layout import Target
from cyp_model.requests.messages import Topic
from cyp_model.scene import Scene

_LONGEST_QUOTE = 60


class Slot(NamedTuple):
    scene: Scene  # whose ads are the list
    position: int
    ad: Ad
    topics: list[Topic]


def about(family: Family, slot: Slot) -> str:
    """Such as `query "swiss watch", domain "example.com", position 2`."""
    position, depth = slot.position + 1, len(slot.scene.ids)
    place = {
        Target.POSITION: f"position {position}",
        Target.DEPTH: f"depth {depth}",
        Target.CELL: f"position {position} of {depth}",
        Target.PAIR: "the other ads in the list",
        Target.RIVALRY: "the other ads in the list",
    }.get(family.target)
    phrases = dict.fromkeys([*_phrases(family.fields, slot), place])
    return ", ".join(filter(None, phrases)) or "every slot"


def _phrases(fields: Sequence[int], slot: Slot) -> Iterator[str]:
    scene, ad = slot.scene, slot.ad
    query, this_ad = _quote("query", scene.request.query), _quote("ad", scene.ids[slot.position])
    for field in fields:
        name = FIELD_NAMES[field]
        if field >= Field.COEC:
            history = scene.ranker.model.manifest["histories"][(field - Field.COEC) % MAX_HISTORIES]
            yield "past clicks of " + " with ".join(_phrases(Family.from_json(history).fields, slot))
        elif name in ("placement", "device", "location"):
            yield _quote(name, getattr(scene.request, name))
        elif name in ("weekday", "daypart"):
            yield strftime("%A" if name == "weekday" else "%H:%M UTC", gmtime(scene.time))
        elif level_of((field,)) == Level.SEARCH:
            yield query
        elif name in AD_FIELDS:
            yield _quote(name.replace("_", " "), getattr(ad, name))
        elif name == "topic" and slot.topics:
            yield _quote("topic", " ".join(slot.topics[0].words))
        elif field < Field.AD:
            title = _quote("title", ad.title)
            body = _quote("body", ad.body)
            yield from {"title": [title], "ngram": [title], "body": [body]}.get(
                name.split("_")[0], [title, body]
            )
        else:
            yield from [query, this_ad] if level_of((field,)) == Level.MATCH else [this_ad]


def _quote(name: str, value: object) -> str:
    if value in (None, ""):
        return f"no {name}"
    text = str(value)
    return f'{name} "{text}"' if len(text) <= _LONGEST_QUOTE else f'{name} "{text[:_LONGEST_QUOTE]}…"'
