"""Migrates a model of format 1. Every weight and record is kept, so its stored ads keep their scores."""

import json
from itertools import pairwise
from typing import Any

import numpy as np

from cyp_model.ads import Ad
from cyp_model.features.arrays import ModelLayout
from cyp_model.features.lines import Lines
from cyp_model.features.records import AdRecords, new_records
from cyp_model.features.statistics import BRAND_SITE, statistic_keys
from cyp_model.features.terms import term_count
from cyp_model.features.trees import NO_TREES
from cyp_model.format.precisions import FIXED
from cyp_model.format.stored_ads import ad_arrays
from cyp_model.kernels.hashing import keys_of
from cyp_model.kernels.index import build_index
from cyp_model.schema import DEFAULT_SCHEMA
from cyp_model.schema.domains import registrable_domain

_RECORD = np.dtype(
    [
        ("labels", "u8", 8),  # the key of the ad's id, and then its values
        ("brand", "u8"),
        ("profile", "f4", 11),
        ("codes", "f4", 16),
        ("words", "u2", 48),
        ("topics", "u1", 16),
        ("topic_count", "u1"),
        ("word_count", "u1"),
        ("title_word_count", "u1"),
        ("status", "u1"),
    ],
    align=True,
)
_NO_KEYS = np.empty(0, np.uint64)
_FIELD_NAMES = {
    "constant": "constant",
    "query": "query.id",
    "query_word": "query.words",
    "query_length": "query.length",
    "query_kind": "query.kind",
    "brand_query": "query.brand",
    "query_topic": "query.topics",
    "segment": "query.segments",
    "weekday": "time.weekday",
    "daypart": "time.daypart",
    "word": "text.words",
    "title_word": "text.title_words",
    "bigram": "text.bigrams",
    "ngram": "text.ngrams",
    "mark": "text.marks",
    "text_size": "text.size",
    "title_length": "text.title_length",
    "body_length": "text.body_length",
    "ad": "ad.id",
    "topic": "ad.topics",
    "factor": "ad.factors",
    "text_match": "match.text",
    "title_match": "match.title",
    "topic_match": "match.topics",
    "overlap": "match.overlap",
    "brand_match": "match.brand",
    "keyword_match": "match.keyword",
    "matched_word": "match.words",
    "novelty": "match.unseen",
} | {column.name: f"{column.level}[{column.name}]" for column in DEFAULT_SCHEMA.columns}


def migrate(arrays: dict[str, np.ndarray], manifest: dict[str, Any]) -> tuple[dict, dict[str, Any]]:
    """The arrays and the manifest of format 2."""
    depth = manifest["settings"]["max_depth"]
    layout = ModelLayout(depth, depth, term_count(depth), request_features=0, request_width=0)
    ads, texts = _ads(arrays, layout)
    # Every domain was taken to be a brand. Those of the stored ads still are, and that of the probes' ad.
    sites = np.unique(np.append(ads.records["site"], keys_of(["probe.example"])))
    migrated = {
        "weight_index": _index(arrays["weight_index"]),
        "weights": np.pad(arrays["weights"], (0, layout.term_count)),
        "weight_precisions": np.full(len(arrays["weights"]), FIXED, np.uint8),
        "statistic_index": _index(arrays["fact_index"], statistic_keys(BRAND_SITE, sites)),
        "statistics": np.pad(arrays["facts"], (0, layout.term_count)),
        "word_index": _index(arrays["word_index"]),
        "dictionary": arrays["dictionary"],
        "mixture": arrays["mixture"],
        "ad_values": np.empty((len(ads.records), 0)),
        **NO_TREES,
        **ad_arrays(layout, ads, json.loads(arrays["ad_ids"].tobytes()), texts),
    }
    return migrated, _manifest(dict(manifest))


def _manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    form = manifest.pop("form")
    manifest["migrated_from_format"] = manifest.pop("format_version")
    manifest["schema"] = DEFAULT_SCHEMA.to_json()
    manifest["position_count"] = manifest["settings"]["max_depth"]
    manifest["scales"] = {}
    manifest["compared"] = []
    manifest["has_click_rates"] = manifest.pop("tells_slots_apart")
    manifest["link"] = {name: form[name] for name in ("logistic", "scale", "slope", "shift")}
    manifest["factors"] = {
        "topics_per_ad": form["topics_per_ad"],
        "free": form["factor_count"],
        "default_to_topics": form["factors_are_codes"],
    }
    manifest["edges"] = {_field(name): borders for name, borders in manifest["edges"].items()}
    for key in ("families", "histories"):
        manifest[key] = [family | {"fields": list(map(_field, family["fields"]))} for family in manifest[key]]
    return manifest


def _field(name: str) -> str:
    return _FIELD_NAMES.get(name, f"history.{name}")


def _index(index: np.ndarray, added_keys: np.ndarray = _NO_KEYS) -> np.ndarray:
    """An entry had the low and the high half of its key, and its row plus one."""
    low, high, rows = index[index[:, 2] > 0].astype(np.uint64).T
    keys = np.append(high << np.uint64(32) | low, added_keys)
    return build_index(keys, np.pad(rows.astype(np.int64) - 1, (0, len(added_keys))))


def _ads(arrays: dict[str, np.ndarray], layout: ModelLayout) -> tuple[AdRecords, list[bytes]]:
    lines = Lines(DEFAULT_SCHEMA)
    data = arrays["ad_lines"].tobytes()
    spans = pairwise(arrays["ad_line_starts"][:-1].tolist())
    stored = [data[start:end] for start, end in spans]
    sites = [registrable_domain(lines.to_ad(text).domain or "") for text in stored]

    old = np.roll(arrays["ad_records"].view(_RECORD), 1)  # The unknown ad's record was the last.
    ads = new_records(layout, len(old))
    # The brand stays as the old rule gave it, since the weights were fitted to that.
    for name in (
        "brand",
        "status",
        "codes",
        "topics",
        "topic_count",
        "words",
        "word_count",
        "title_word_count",
    ):
        ads.records[name] = old[name]
    ads.records["key"] = old["labels"][:, 0]
    ads.records["site"][1:] = keys_of(sites) * np.array([bool(site) for site in sites], np.uint64)
    ads.values[:] = old["labels"][:, 1:]
    ads.terms[:] = old["profile"][:, : 1 + layout.position_count]
    return ads, [lines.of_ad(Ad(), text) for text in stored]
