"""Says which values a feature family read in a slot. A model holds only their hashes."""

from collections.abc import Iterator, Sequence
from math import isnan
from time import gmtime, strftime
from typing import NamedTuple

from cyp_model.ads import Ad, value_of
from cyp_model.features.families import Family
from cyp_model.features.fields import column_of, group_of
from cyp_model.features.terms import Target
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.requests.messages import Topic
from cyp_model.schema.kinds import Encoding

_LONGEST_QUOTE = 60
_TEXT_COLUMNS = {
    "text.title_words": ["title"],
    "text.title_length": ["title"],
    "text.ngrams": ["title"],
    "text.body_length": ["body"],
}


class ExplainedSlot(NamedTuple):
    encoded: EncodedRequest
    list_ids: list[str]
    position: int
    ad: Ad
    topics: list[Topic]


def about(family: Family, slot: ExplainedSlot) -> str:
    """Such as `query "swiss watch", domain "example.com", position 2`."""
    position = slot.encoded.positions[slot.position] + 1
    place = {
        Target.SLOT: None,
        Target.POSITION: f"position {position}",
        Target.DEPTH: f"depth {len(slot.list_ids)}",
        Target.CELL: f"position {slot.position + 1} of {len(slot.list_ids)}",
        Target.ADJACENT: "the ads next to it",
        Target.LIST: None,
    }.get(family.target, "the other ads in the list")
    phrases = dict.fromkeys([*_phrases(family.fields, slot), place])
    return ", ".join(filter(None, phrases)) or "every slot"


def _phrases(fields: Sequence[str], slot: ExplainedSlot) -> Iterator[str]:
    encoded = slot.encoded
    query = _quote("query", encoded.request.query)
    this_ad = _quote("ad", slot.list_ids[slot.position])
    for field in fields:
        group = group_of(field)
        column = column_of(field)
        if column and group == "slot":
            yield _own_value(column, slot)
        elif field == "match.trees":
            yield "all its own columns"
        elif column:
            holder = slot.ad if group == "ad" else encoded.request
            yield _quote(column.replace("_", " "), value_of(holder, column))
        elif group == "history" and field[-1].isdigit():
            history = encoded.snapshot.model.manifest["histories"][int(field.rpartition("_")[2])]
            yield "past clicks of " + " with ".join(_phrases(history["fields"], slot))
        elif group == "time":
            yield strftime("%A" if field == "time.weekday" else "%H:%M UTC", gmtime(encoded.time))
        elif group == "text":
            columns = _TEXT_COLUMNS.get(field, ["title", "body"])
            yield from (_quote(column, value_of(slot.ad, column)) for column in columns)
        elif field == "ad.topics" and slot.topics:
            yield _quote("topic", " ".join(slot.topics[0].words))
        else:
            yield from {"query": [query], "ad": [this_ad]}.get(group, [query, this_ad])


def _own_value(column: str, slot: ExplainedSlot) -> str:
    encoded = slot.encoded
    ad_id = slot.list_ids[slot.position]
    name = column.replace("_", " ")
    for holder in ((encoded.request.ads or {}).get(ad_id), encoded.request):
        if holder and value_of(holder, column) is not None:
            return _quote(name, value_of(holder, column))
    encoder = encoded.snapshot.values.ad
    place = encoder.names.index(column)
    stored = encoded.values[encoded.ids.index(ad_id), encoder.starts[place]]
    if isnan(stored):
        return _quote(name, None)
    is_number = encoder.columns[place].encoding == Encoding.NUMBER
    return _quote(name, f"{stored:g}") if is_number else f"its stored {name}"


def _quote(name: str, value: object) -> str:
    if value in (None, ""):
        return f"no {name}"
    text = str(value)
    return f'{name} "{text}"' if len(text) <= _LONGEST_QUOTE else f'{name} "{text[:_LONGEST_QUOTE]}…"'
