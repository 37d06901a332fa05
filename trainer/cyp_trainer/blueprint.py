"""Lays fitted parameters out as a model. The default model and the paper's both end here."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.features import facts
from cyp_model.features.ad import ad_line
from cyp_model.features.families import Family
from cyp_model.features.fields import Field
from cyp_model.format.model import Model
from cyp_model.kernels.hashing import keys_of, mix_all, pack
from cyp_model.kernels.index import build_index
from cyp_model.layout import cells_of
from cyp_model.limits import MAX_DEPTH
from cyp_model.probes import make_probes
from cyp_model.ranker import Ranker
from cyp_model.scoring.profiles import encode_ads
from cyp_model.tables import PADDING, Form, Tables, load_tables
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.topics import NO_TOPICS, Topics

MIN_MAX_DEPTH = 4


class Rows(NamedTuple):
    """A row of numbers for each key."""

    keys: np.ndarray
    values: np.ndarray


class Catalogue(NamedTuple):
    """Every ad that the model will know: the log's, in its order, and then the rest of the ads file."""

    ids: list[str]
    keys: np.ndarray
    lines: list[bytes]

    @classmethod
    def of(cls, log: ClickLog, ads: Mapping[str, Ad]) -> "Catalogue":
        ids, blank = [*log.lists.ad_ids, *sorted(ads.keys() - set(log.lists.ad_ids))], ad_line(Ad())
        return cls(ids, keys_of(ids), [ad_line(ads[ad]) if ad in ads else blank for ad in ids])


@dataclass
class Blueprint:
    max_depth: int
    form: Form = field(default_factory=Form)
    topics: Topics = NO_TOPICS
    facts: dict[str, Rows] = field(default_factory=dict)  # The names only let one be replaced.
    weights: dict[Family, Rows] = field(default_factory=dict)
    edges: dict[str, list[float]] = field(default_factory=dict)
    histories: Sequence[Family] = ()
    mixture: np.ndarray | None = None

    def tables(self) -> Tables:
        return load_tables(self.draft())

    def draft(self) -> Model:
        """The model without its ads."""
        arrays = {
            "word_index": build_index(self.topics.keys, np.arange(len(self.topics.keys))),
            "dictionary": self.topics.dictionary.astype(np.float32),
            "mixture": np.empty((3, 0, len(self.histories)), "f4") if self.mixture is None else self.mixture,
        }
        arrays["weight_index"], arrays["weights"] = _indexed(list(self.weights.values()))
        arrays["fact_index"], arrays["facts"] = _indexed(list(self.facts.values()))
        manifest = {
            "settings": {"max_depth": self.max_depth},
            "form": self.form._asdict(),
            "families": [family.to_json() for family in self.weights],
            "histories": [history.to_json() for history in self.histories],
            "edges": self.edges,
        }
        return Model(arrays, manifest)

    def remember_seen(self, log: ClickLog, catalogue: Catalogue, records: np.ndarray, matches: bool) -> None:
        """Records which queries, ads and advertisers (and, if asked, matches) have a click history."""
        lists, shown = log.lists, np.flatnonzero(np.bincount(log.lists.ad))
        query_keys = keys_of(lists.queries)[lists.query]
        advertisers = records["labels"][shown, Field.DOMAIN - Field.AD : Field.ACCOUNT - Field.AD + 1]
        pairs = query_keys[lists.list_of_slot] ^ mix_all(catalogue.keys[lists.ad])
        for name, kind, keys in (
            ("queries", facts.SEEN_QUERY, query_keys),
            ("ads", facts.SEEN_AD, catalogue.keys[shown]),
            ("advertisers", facts.SEEN_ADVERTISER, advertisers[advertisers != 0]),
            ("matches", facts.SEEN_MATCH, pairs if matches else pairs[:0]),
        ):
            self.facts[name] = marks(kind, keys)


def marks(kind: np.uint64, keys: np.ndarray) -> Rows:
    """Facts that are only there or not."""
    ordered = np.sort(keys)
    distinct = ordered[np.flatnonzero(np.diff(ordered, prepend=~ordered[:1]))]
    return Rows(facts.fact_keys(kind, distinct), np.empty((len(distinct), 0)))


def max_depth_for(log: ClickLog, asked: int | None) -> int:
    deepest = int(log.lists.depth.max())
    if deepest > (limit := asked or MAX_DEPTH):
        remedy = "raise --max-depth" if deepest <= MAX_DEPTH else f"keep the top {MAX_DEPTH} positions"
        raise CypError(f"the log has a list of {deepest} ads, past the maximum depth of {limit}; {remedy}")
    return asked or max(deepest, MIN_MAX_DEPTH)


def label_records(catalogue: Catalogue) -> np.ndarray:
    """The ads' records under an empty model, which is enough to read their labels and brands."""
    return encode_ads(Blueprint(MIN_MAX_DEPTH).tables(), catalogue.keys, *pack(catalogue.lines))


def assemble(blueprint: Blueprint, log: ClickLog, catalogue: Catalogue, **described: Any) -> Model:
    """The finished model. `described` joins the manifest: `settings`, `tells_slots_apart` and any more."""
    if not all(np.isfinite(rows.values).all() for rows in blueprint.weights.values()):
        raise CypError(
            "the fit diverged, so nothing was published; check the log's counts, or try another --seed"
        )
    if "ads" not in blueprint.facts:
        blueprint.remember_seen(log, catalogue, label_records(catalogue), matches=False)
    draft, lines = blueprint.draft(), pack([*catalogue.lines, ad_line(Ad())])
    records = encode_ads(load_tables(draft), np.append(catalogue.keys, np.uint64(0)), *lines)
    arrays = draft.arrays | {
        "ad_index": build_index(catalogue.keys, np.arange(len(catalogue.keys))),
        "ad_records": records.view(np.uint64),
        "ad_ids": np.frombuffer(json.dumps(catalogue.ids).encode(), np.uint8),  # Scoring needs only keys.
        "ad_lines": lines.data,
        "ad_line_starts": lines.starts,
    }
    manifest = {**draft.manifest, **_describe(log), "topics": blueprint.topics.top_words(), **described}
    manifest |= {"settings": described["settings"] | draft.manifest["settings"], "probes": []}
    unprobed = Model(arrays, manifest)
    vars(unprobed)["version"] = "unprobed"  # spares hashing a model that is never stored
    ad_ids = catalogue.ids[:: max(1, len(catalogue.ids) // 8)][:8]
    return Model(
        arrays,
        manifest
        | {
            "probes": make_probes(
                Ranker(unprobed, warm_options=False), ad_ids, blueprint.topics.vocabulary[:8]
            )
        },
    )


def _indexed(tables: list[Rows]) -> tuple[np.ndarray, np.ndarray]:
    starts = np.cumsum([0, *(rows.values.size for rows in tables)])
    offsets = [
        start + np.arange(len(rows.keys)) * (rows.values.size // max(1, len(rows.keys)))
        for start, rows in zip(starts, tables, strict=False)
    ]
    keys = np.concatenate([np.empty(0, np.uint64), *(rows.keys for rows in tables)])
    values = np.concatenate([*(rows.values.ravel() for rows in tables), np.zeros(PADDING)], dtype=np.float32)
    return build_index(keys, np.concatenate([np.empty(0, np.int64), *offsets])), values


def _describe(log: ClickLog) -> dict[str, Any]:
    lists, source = log.lists, dict(log.source)
    of_slot = lists.list_of_slot
    cells = np.bincount(cells_of(lists.position, lists.depth[of_slot]), log.impressions[of_slot])
    return {
        "inputs": source.pop("inputs", []),
        "latest_log_time": source.pop("latest_log_time", None),
        "cell_shares": (cells / cells.sum()).tolist(),
        "data": {
            **source,
            "impressions": round(log.impressions.sum()),
            "clicks": round(log.clicks.sum()),
            "lists": len(log),
            "queries": int(np.count_nonzero(np.bincount(lists.query))),
            "ads": int(np.count_nonzero(np.bincount(lists.ad))),
        },
    }
