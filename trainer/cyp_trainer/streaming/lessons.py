"""What one part of a log teaches. This is all that runs on a cluster's executors.

A weight's belief is its prior plus its *evidence*: the sum of the changes in its precision, and the sum of
those in its precision times its mean. So the evidence of parts that were learned side by side adds up.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.families import Family
from cyp_model.features.lines import search_text
from cyp_model.format.model import Model
from cyp_model.kernels.hashing import Strings, keys_of, pack
from cyp_model.lists import Lists
from cyp_model.scoring.editions import Editions, edited
from cyp_model.scoring.snapshot import Snapshot
from cyp_trainer.builder import stored_values
from cyp_trainer.checks.outages import Outage, leave_out
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.keyed_sums import KeyedSums
from cyp_trainer.logistic.relevance import pair_counts
from cyp_trainer.logistic.weighting import Weighting
from cyp_trainer.online.list_update import SlotClicks, learn_lists
from cyp_trainer.online.slots import (
    DescribedSlots,
    ShownLists,
    describe_slots,
    new_list_scorer,
    overlaid_with,
)
from cyp_trainer.randomness import order_by_time
from cyp_trainer.sorted_keys import distinct_features
from cyp_trainer.threads import Span, made_ahead

PRECISION, PRECISION_TIMES_MEAN = range(2)
BATCH_SLOTS = 40_000


@dataclass(frozen=True)
class Base:
    """The sample's model, and the families of the weights that the stream adds to it."""

    model: Model
    families: list[Family]
    prior_precisions: np.ndarray  # by family. Every prior has a mean of zero.
    weighting: Weighting
    outages: list[Outage]
    seed: int


class Lesson(NamedTuple):
    evidence: KeyedSums  # labelled by family
    queries: KeyedSums  # their impressions
    pairs: KeyedSums  # of a query and an ad: expected clicks, and clicks
    ad_ids: list[str]
    ad_values: np.ndarray  # (ads, width): of the columns that belong to the ad
    first_editions: dict[str, dict[str, Any]]  # by id, of the ads that a dated catalogue changed later
    counts: Counter[str]  # of the part as it was read


class _Batch(NamedTuple):
    lists: ShownLists
    slots: DescribedSlots
    outcomes: SlotClicks
    keys: np.ndarray  # These two have an item for each distinct feature, in order of key,
    families: np.ndarray
    columns: np.ndarray  # and this has each feature's place there.


def learn_part(base: Base, earlier: KeyedSums, part: ClickLog) -> Lesson:
    """`earlier` has the evidence of the rounds before."""
    counts = Counter(impressions=part.impressions.sum(), clicks=part.clicks.sum(), lists=len(part))
    counts.update(part.source)  # which has its conversions
    queries = KeyedSums.of(keys_of(part.lists.queries)[part.lists.query], part.impressions)
    part = leave_out(part, base.outages)
    # A period's lists come sorted by their query, and the update does best on a mixture.
    order = order_by_time(part.lists.time, "order", base.seed)
    part = part.take(order[((part.lists.depth > 0) & (part.impressions > 0))[order]])
    evidence = KeyedSums(2)
    if not len(part):
        return Lesson(evidence, queries, KeyedSums(2), [], np.empty((0, 0)), {}, counts)
    snapshot = Snapshot(base.model, verify=False)
    for batch in _batches(base, snapshot, part):
        _learn_batch(base, snapshot.boxed, batch, earlier, evidence)
    ad_ids = part.lists.ad_ids
    pairs, expected, clicks = pair_counts(part, keys_of(ad_ids))
    list_of_ad = np.zeros(len(ad_ids), np.int64)  # One of each is enough.
    list_of_ad[part.lists.ad] = part.lists.list_of_slot
    ad_values = stored_values(part.lists.take(np.unique(list_of_ad)), ad_ids, {})
    editions = Editions.of(part.lists, len(ad_ids))
    latest_first = zip(editions.ad[::-1], editions.fields[::-1], strict=True)
    first_editions = {ad_ids[ad]: fields for ad, fields in latest_first}
    pair_sums = KeyedSums.of(pairs, expected, clicks)
    return Lesson(evidence, queries, pair_sums, ad_ids, ad_values, first_editions, counts)


def _learn_batch(base: Base, boxed: Any, batch: _Batch, earlier: KeyedSums, evidence: KeyedSums) -> None:
    before = earlier.get(batch.keys) + evidence.get(batch.keys)
    before[:, PRECISION] += base.prior_precisions[batch.families]
    precisions = before[:, PRECISION].copy()
    means = before[:, PRECISION_TIMES_MEAN] / precisions
    slots = batch.slots
    scorer = new_list_scorer(boxed, slots.records, slots.terms)
    span = (0, len(batch.lists.times))
    scores = np.empty(len(slots.scores))
    learn_lists(scorer, batch.lists, span, slots, batch.outcomes, batch.columns, means, precisions, scores)
    evidence.add(batch.keys, batch.families, np.column_stack([precisions, precisions * means]) - before)


def _batches(base: Base, snapshot: Snapshot, part: ClickLog) -> Iterator[_Batch]:
    """They are described on the other cores while the ones before them are learned."""
    overlaid = overlaid_with(base.model, base.families)
    whole = _shown_lists(snapshot, part.lists)
    of_slot = part.lists.list_of_slot
    shown = (part.impressions * base.weighting.by_age(part.lists.time))[of_slot]
    click_weights = base.weighting.of_clicks(part.lists.time)
    clicks = part.slot_clicks * click_weights[of_slot]
    totals = part.clicks * click_weights

    def batch(span: Span) -> _Batch:
        first, last = span
        lists = _span_of(whole, first, last)
        slots = describe_slots(snapshot.boxed, overlaid, lists)
        own = slice(whole.starts[first], whole.starts[last])
        outcomes = SlotClicks(clicks[own], shown[own], are_trusted=True, totals=totals[first:last])
        return _Batch(lists, slots, outcomes, *distinct_features(slots.keys, slots.families))

    cuts = np.unique([*np.searchsorted(whole.starts, range(0, len(shown), BATCH_SLOTS)), len(part)])
    return made_ahead(batch, pairwise(cuts))


def _shown_lists(snapshot: Snapshot, lists: Lists) -> ShownLists:
    encoder = snapshot.values
    logged = encoder.of_lists(lists)
    text_of = cache(lambda query, context: search_text(lists.queries[query], lists.contexts[context]))
    return ShownLists(
        searches=pack(list(map(text_of, lists.query.tolist(), lists.context.tolist()))),
        times=lists.time,
        request_values=logged.of_requests(),
        sent_records=_edition_records(snapshot, lists),
        unlisted=lists.page_depth - lists.depth,
        starts=lists.starts,
        ad_keys=keys_of(lists.ad_ids)[lists.ad],
        positions=lists.position,
        ad_values=logged.of_slots(slice(None), np.full((len(lists.ad), encoder.ad.width), np.nan)),
    )


def _edition_records(snapshot: Snapshot, lists: Lists) -> Strings:
    """For each list, the records of the ads that a dated catalogue describes otherwise than the model."""
    editions = Editions.of(lists, len(lists.ad_ids))
    records = [b""] * len(lists.ad_ids)
    for ad, fields in zip(editions.ad, editions.fields, strict=True):
        records.append(snapshot.encoder.encode({lists.ad_ids[ad]: edited(None, fields)}))
    if not editions.fields:
        return pack([b""] * len(lists))
    data, starts = pack([records[row] for row in editions.row_of_slot.tolist()])
    return Strings(data, starts[lists.starts])


def _span_of(lists: ShownLists, first: int, last: int) -> ShownLists:
    slots = slice(lists.starts[first], lists.starts[last])
    return ShownLists(
        searches=Strings(lists.searches.data, lists.searches.starts[first : last + 1]),
        times=lists.times[first:last],
        request_values=lists.request_values[first:last],
        sent_records=Strings(lists.sent_records.data, lists.sent_records.starts[first : last + 1]),
        unlisted=lists.unlisted[first:last],
        starts=lists.starts[first : last + 1] - lists.starts[first],
        ad_keys=lists.ad_keys[slots],
        positions=lists.positions[slots],
        ad_values=lists.ad_values[slots],
    )
