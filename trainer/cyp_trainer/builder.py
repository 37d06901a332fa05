"""Lays fitted parameters out as a model. The default model and the paper's both end here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.features import statistics
from cyp_model.features.arrays import Factors, Link, ModelArrays
from cyp_model.features.families import Family
from cyp_model.features.fields import ADVERTISER_PLACES
from cyp_model.features.lines import Lines
from cyp_model.features.own_values import ValueEncoder, width_of
from cyp_model.features.records import AdRecords
from cyp_model.features.terms import cells_of, term_count
from cyp_model.features.trees import NO_TREES
from cyp_model.format.loading import load_arrays
from cyp_model.format.model import Model
from cyp_model.format.precisions import encode_precisions
from cyp_model.format.stored_ads import ad_arrays
from cyp_model.kernels.box import box
from cyp_model.kernels.hashing import keys_of, mix_all
from cyp_model.kernels.index import build_index, number_keys
from cyp_model.limits import MAX_DEPTH
from cyp_model.lists import Lists
from cyp_model.ranker import Ranker
from cyp_model.schema import DEFAULT_SCHEMA, Schema
from cyp_model.scoring.ads import encode_ads
from cyp_model.scoring.editions import Editions, edited, first_editions
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.topics import NO_TOPICS, TopicModel

MIN_MAX_DEPTH = 4
MAX_POSITION_COUNT = 40  # Each costs every stored ad four bytes, and past these a smooth decay does as well.
_MAX_PLACEMENTS = 10_000
_PROBED_ADS = 8


class KeyedRows(NamedTuple):
    keys: np.ndarray  # uint64 (rows,)
    values: np.ndarray  # (rows, numbers in a row)
    precisions: np.ndarray | None = None  # of the same shape, for weights that clicks can still move


class Catalogue(NamedTuple):
    """Every ad that the model will know: the log's, in its order, and then the rest of the ads file."""

    schema: Schema
    ids: list[str]
    keys: np.ndarray
    texts: list[bytes]  # from `Lines.of_ad`, as the log first shows each ad
    values: np.ndarray  # (ads, width): of the user's own columns
    fallbacks: np.ndarray  # the same, where they may fill a blank in the log; else NaN
    last_texts: list[bytes]  # which the model stores

    @classmethod
    def of(cls, log: ClickLog, ads: Mapping[str, Ad]) -> "Catalogue":
        ids = [*log.lists.ad_ids, *sorted(ads.keys() - set(log.lists.ad_ids))]
        lines = Lines(log.lists.schema)
        blank = lines.of_ad(Ad())
        last = [lines.of_ad(ads[ad_id]) if ad_id in ads else blank for ad_id in ids]
        changed = first_editions(log.lists, ads)
        texts = [lines.of_ad(changed[ad_id]) if ad_id in changed else last[n] for n, ad_id in enumerate(ids)]
        values = stored_values(log.lists, ids, ads)
        return cls(log.lists.schema, ids, keys_of(ids), texts, values, _without_snapshots(values, log), last)

    def take(self, ads: np.ndarray) -> "Catalogue":
        ids = [self.ids[ad] for ad in ads]
        texts = [self.texts[ad] for ad in ads]
        last = [self.last_texts[ad] for ad in ads]
        return Catalogue(self.schema, ids, self.keys[ads], texts, self.values[ads], self.fallbacks[ads], last)

    def with_editions(self, editions: Editions) -> "Catalogue":
        """With one more row for each. A blank in it keeps the value that the ad was first shown with."""
        if not editions.fields:
            return self
        lines = Lines(self.schema)
        pairs = zip(editions.ad, editions.fields, strict=True)
        texts = [lines.of_ad(edited(None, fields), self.texts[ad]) for ad, fields in pairs]
        longer = self.take(np.append(np.arange(len(self.ids)), editions.ad))
        return longer._replace(texts=[*self.texts, *texts])

    def records(self) -> AdRecords:
        """The ads' records under an empty model, which is enough to read their values and brands."""
        return encode_ads(box(ModelBuilder(MIN_MAX_DEPTH, self.schema).arrays()), self.keys, self.texts)


def _without_snapshots(values: np.ndarray, log: ClickLog) -> np.ndarray:
    """A dated catalogue's last values are later than the log, and could give its outcomes away."""
    row = ValueEncoder(log.lists.schema).ad
    is_dated = [name in log.source.get("snapshot_columns", ()) for name in row.names]
    return np.where(np.repeat(is_dated, list(map(width_of, row.columns))), np.nan, values)


def stored_values(lists: Lists, ids: list[str], ads: Mapping[str, Ad]) -> np.ndarray:
    """The ads file's values and, where it has none, the log's for the columns that belong to the ad."""
    encoder = ValueEncoder(lists.schema)
    stored = encoder.of_ads([ads.get(ad_id) for ad_id in ids])
    of_ads = {name: own for name, own in lists.features.items() if name in lists.schema.names("ad")}
    logged = encoder.of_lists(replace(lists, features=of_ads))
    for column, start in zip(encoder.ad.columns, encoder.ad.starts, strict=True):
        if column.level == "ad" and column.name in lists.features:
            slots = np.flatnonzero(lists.features[column.name].present & np.isnan(stored[lists.ad, start]))
            slots = slots[np.unique(lists.ad[slots], return_index=True)[1]]
            places = slice(start, start + width_of(column))
            stored[lists.ad[slots], places] = logged.of_slots(slots, stored[lists.ad[slots]])[:, places]
    return stored


@dataclass
class ModelBuilder:
    max_depth: int
    schema: Schema = DEFAULT_SCHEMA
    link: Link = field(default_factory=Link)
    factors: Factors = field(default_factory=Factors)
    topics: TopicModel = NO_TOPICS
    statistics: dict[str, KeyedRows] = field(default_factory=dict)  # The names only let one be replaced.
    weights: dict[Family, KeyedRows] = field(default_factory=dict)
    edges: dict[str, list[float]] = field(default_factory=dict)
    histories: Sequence[Family] = ()
    mixture: np.ndarray | None = None
    deepest_position: int = 0  # from 1
    scales: dict[str, dict[str, Any]] = field(default_factory=dict)  # of the user's numbers
    compared: list[str] = field(default_factory=list)  # the user's categories that are a record's labels
    trees: dict[str, np.ndarray] = field(default_factory=NO_TREES.copy)

    @property
    def position_count(self) -> int:
        return max(self.max_depth, min(self.deepest_position, MAX_POSITION_COUNT))

    def arrays(self, families: Sequence[Family] | None = None) -> ModelArrays:
        """The model so far as kernels read it, with its own families or with these."""
        return load_arrays(self.draft(), families)

    def draft(self) -> Model:
        """The model so far, without its ads."""
        arrays = {
            "word_index": build_index(self.topics.keys, np.arange(len(self.topics.keys))),
            "dictionary": self.topics.dictionary.astype(np.float32),
            "mixture": np.empty((3, 0, len(self.histories)), "f4") if self.mixture is None else self.mixture,
            "ad_index": np.zeros((1, 2), np.uint32),
            "ad_records": np.empty(0, np.uint8),
            "ad_values": ValueEncoder(self.schema).of_ads([None]),
            **self.trees,
        }
        arrays["weight_index"], arrays["weights"] = self._indexed(list(self.weights.values()))
        arrays["statistic_index"], arrays["statistics"] = self._indexed(list(self.statistics.values()))
        manifest = {
            "settings": {"max_depth": self.max_depth},
            "position_count": self.position_count,
            "schema": self.schema.to_json(),
            "link": self.link._asdict(),
            "factors": self.factors._asdict(),
            "families": [family.to_json() for family in self.weights],
            "histories": [history.to_json() for history in self.histories],
            "edges": self.edges,
            "scales": self.scales,
            "compared": self.compared,
        }
        return Model(arrays, manifest)

    def remember_seen(self, log: ClickLog, ads: AdRecords, matches: bool) -> None:
        """Records which queries, ads and advertisers (and, if asked, matches) have a click history."""
        lists = log.lists
        query_keys = keys_of(lists.queries)[lists.query]
        self.remember_shown(query_keys, ads, np.flatnonzero(np.bincount(lists.ad)))
        if matches:
            pairs = query_keys[lists.list_of_slot] ^ mix_all(ads.records["key"][lists.ad])
            self.statistics["matches"] = key_set(statistics.SEEN_MATCH, pairs)

    def remember_shown(self, query_keys: np.ndarray, ads: AdRecords, shown: np.ndarray) -> None:
        """The same, from the keys of the queries and from the rows of `ads` that were shown."""
        advertisers = ads.values[shown][:, ADVERTISER_PLACES]
        self.statistics["queries"] = key_set(statistics.SEEN_QUERY, query_keys)
        self.statistics["ads"] = key_set(statistics.SEEN_AD, ads.records["key"][shown])
        self.statistics["advertisers"] = key_set(statistics.SEEN_ADVERTISER, advertisers[advertisers != 0])

    def build(self, log: ClickLog, catalogue: Catalogue, **described: Any) -> Model:
        """The finished model. `described` joins the manifest: `settings`, `has_click_rates` and any more."""
        if not all(np.isfinite(rows.values).all() for rows in self.weights.values()):
            raise CypError(
                "the fit diverged, so nothing was published; check the log's counts, or try another --seed"
            )
        if "ads" not in self.statistics:
            self.remember_seen(log, catalogue.records(), matches=False)
        draft = self.draft()
        loaded = load_arrays(draft)
        unknown_ad = Lines(self.schema).of_ad(Ad())
        texts = catalogue.last_texts
        ads = encode_ads(box(loaded), np.append(np.uint64(0), catalogue.keys), [unknown_ad, *texts])
        arrays = draft.arrays | ad_arrays(loaded.layout, ads, catalogue.ids, texts)
        arrays["ad_values"] = np.vstack([arrays["ad_values"], catalogue.values])
        arrays["weight_precisions"] = self._precisions()
        manifest = {**draft.manifest, **_describe(log), "topics": self.topics.top_words(), **described}
        manifest["settings"] = described["settings"] | draft.manifest["settings"]
        probes = _probes(Model(arrays, manifest | {"probes": []}), catalogue.ids, self.topics.vocabulary)
        return Model(arrays, manifest | {"probes": probes})

    def _precisions(self) -> np.ndarray:
        """A code for each weight, in the order of `weights`."""
        precisions = [
            np.full(rows.values.size, np.inf) if rows.precisions is None else rows.precisions.ravel()
            for rows in self.weights.values()
        ]
        return encode_precisions(np.concatenate([np.empty(0), *precisions]))

    def _indexed(self, tables: list[KeyedRows]) -> tuple[np.ndarray, np.ndarray]:
        """An index of all the rows, and their numbers end to end."""
        starts = [np.empty(0, np.int64)]
        size = 0
        for rows in tables:
            width = rows.values.size // max(1, len(rows.keys))
            starts.append(size + width * np.arange(len(rows.keys)))
            size += rows.values.size
        keys = np.concatenate([np.empty(0, np.uint64), *(rows.keys for rows in tables)])
        padding = np.zeros(term_count(self.position_count))
        values = np.concatenate([*(rows.values.ravel() for rows in tables), padding], dtype=np.float32)
        return build_index(keys, np.concatenate(starts)), values


def key_set(kind: np.uint64, keys: np.ndarray) -> KeyedRows:
    """Statistics that are only there or not."""
    _, distinct = number_keys(np.ascontiguousarray(keys))
    return KeyedRows(statistics.statistic_keys(kind, np.sort(distinct)), np.empty((len(distinct), 0)))


def max_depth_for(log: ClickLog, asked: int | None) -> int:
    deepest = int(log.lists.depth.max())
    limit = asked or MAX_DEPTH
    if deepest > limit:
        remedy = "raise --max-depth" if deepest <= MAX_DEPTH else f"keep the top {MAX_DEPTH} positions"
        raise CypError(f"the log has a list of {deepest} ads, past the maximum depth of {limit}; {remedy}")
    return asked or int(np.clip(log.lists.page_depth.max(), MIN_MAX_DEPTH, MAX_DEPTH))


def _probes(model: Model, ad_ids: list[str], vocabulary: list[str]) -> list[dict[str, Any]]:
    """Made-up requests and their scores. The words come from ads, so no user's query reaches the manifest."""
    vars(model)["version"] = "unprobed"  # spares hashing a model that is never stored
    ranker = Ranker(model, warm_options=False)
    words = vocabulary[:8]
    new_ad = {"title": " ".join(["probe", *words[:3]]), "body": " ".join(words), "domain": "probe.example"}
    stored = ad_ids[:: max(1, len(ad_ids) // _PROBED_ADS)][:_PROBED_ADS]
    pool = list(dict.fromkeys(["probe-cold", *stored, "probe-unknown"]))
    lists = [pool[first : first + depth] for first in range(len(pool)) for depth in {1, ranker.max_depth}]
    requests: list[dict[str, Any]] = [
        {"query": query, "lists": lists, "ads": {"probe-cold": new_ad}, "time": "2020-01-01T12:00:00Z"}
        for query in ("probe", " ".join(["made-up probe", *words[:2]]))
    ]
    return [{"request": request, "click_yields": ranker.rank(**request).click_yields} for request in requests]


def _describe(log: ClickLog) -> dict[str, Any]:
    lists = log.lists
    of_slot = lists.list_of_slot
    cells = np.bincount(cells_of(lists.page_rank, lists.page_depth[of_slot]), log.slot_impressions)
    placements = sorted(set(lists.context_values("placement")))
    return {
        "placements": placements if len(placements) <= _MAX_PLACEMENTS else None,
        "inputs": log.source.get("inputs", []),
        "latest_log_time": log.source.get("latest_log_time"),
        "cell_shares": (cells / cells.sum()).tolist(),
        "data": log.counts(),
    }
