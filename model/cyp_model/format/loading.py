"""From a stored model to the arrays that kernels read, and the checks that Numba would not make."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cyp_model.errors import ModelError
from cyp_model.features import trees
from cyp_model.features.arrays import MAX_TOPICS, NO_WEIGHTS, Factors, Link, ModelArrays, ModelLayout, frozen
from cyp_model.features.click_feedback import VARIANCE
from cyp_model.features.families import DENSE_FAMILY, Family, compile_families, fields_of_matches
from cyp_model.features.fields import MAX_BINS, MAX_HISTORIES, MAX_RANK, Stage, field_names
from cyp_model.features.own_columns import compile_columns, rescale
from cyp_model.features.own_values import width_of
from cyp_model.features.records import UNKNOWN, longest_packed, unpack_all
from cyp_model.features.terms import (
    CONVERSION_TARGETS,
    CONVERSION_TERMS,
    LABEL_COUNT,
    REACTION_TARGETS,
    Target,
    term_count,
)
from cyp_model.format.model import Model
from cyp_model.limits import MAX_DEPTH, MAX_POSITION
from cyp_model.schema import Schema

# The type and the number of dimensions of each stored array that kernels read.
_ARRAYS = {
    "weight_index": ("u4", 2),
    "weights": ("f4", 1),
    "statistic_index": ("u4", 2),
    "statistics": ("f4", 1),
    "word_index": ("u4", 2),
    "dictionary": ("f4", 2),
    "ad_index": ("u4", 2),
    "ad_records": ("u1", 1),
    "ad_values": ("f8", 2),
    "tree_splits": ("f8", 3),
    "tree_leaves": ("f4", 2),
    "mixture": ("f4", 3),
}
# Checks go part by part, since a service that is loading a model can only pause between calls.
_ENTRIES_AT_A_TIME = 1024
_NUMBERS_AT_A_TIME = 1 << 16


def families_of(model: Model, key: str = "families") -> list[Family]:
    return [Family.from_json(stored) for stored in model.manifest[key]]


def layout_of(schema: Schema, max_depth: int, position_count: int) -> ModelLayout:
    _check(type(max_depth) is int and 1 <= max_depth <= MAX_DEPTH, "its maximum depth is out of range")
    _check(type(position_count) is int and max_depth <= position_count <= MAX_POSITION, "it lacks positions")
    of_request = [column for column in schema.features if column.level == "request"]
    return ModelLayout(
        max_depth=max_depth,
        position_count=position_count,
        term_count=term_count(position_count),
        request_features=len(of_request),
        request_width=sum(map(width_of, of_request)),
    )


def load_arrays(model: Model, families: Sequence[Family] | None = None) -> ModelArrays:
    """Views of the model's arrays, with its own families or only these. No large array is copied or read."""
    manifest = model.manifest
    schema = model.schema
    layout = layout_of(schema, manifest["settings"]["max_depth"], manifest["position_count"])
    if any(family["target"] in CONVERSION_TARGETS for family in manifest["families"]):
        layout = layout._replace(conversion_terms=CONVERSION_TERMS)
    for name, (dtype, dimensions) in _ARRAYS.items():
        array = model.arrays[name]
        _check(array.dtype == dtype and array.ndim == dimensions, f"{name} has the wrong type or shape")

    names = field_names(schema.features)
    histories = compile_families(families_of(model, "histories"), names, layout.position_count)
    edges = np.full((len(names), MAX_BINS - 1), np.inf, np.float32)
    for name, borders in manifest["edges"].items():
        edges[names.index(name), : len(borders)] = borders
    stored: dict[str, Any] = {name: frozen(model.arrays[name]) for name in _ARRAYS}
    return ModelArrays(
        forest=_forest(stored.pop("tree_splits"), stored.pop("tree_leaves"), len(schema.features)),
        link=Link(**_typed(manifest["link"], Link._field_defaults)),
        factors=Factors(**_typed(manifest["factors"], Factors._field_defaults)),
        ad_encodings=frozen(np.array([column.encoding for column in schema.ad_description], np.int64)),
        feature_columns=frozen(compile_columns(schema.features, manifest["scales"], manifest["compared"])),
        edges=frozen(edges),
        histories=frozen(histories),
        overlay_families=frozen(histories[:0]),
        overlay_index=frozen(NO_WEIGHTS),
        dense_families=frozen(np.empty(0, DENSE_FAMILY)),
        dense_weights=frozen(np.empty(0, np.float32)),
        **_arrange(families_of(model) if families is None else families, names, layout, histories),
        **stored,
    )


def _forest(splits: np.ndarray, leaves: np.ndarray, column_count: int) -> trees.Forest:
    count, leaf_count = leaves.shape
    is_complete = leaf_count.bit_count() == 1 and splits.shape == (count, leaf_count - 1, 4)
    is_small = count <= trees.MAX_TREES and leaf_count <= trees.MAX_LEAVES
    _check(is_complete and is_small, "its trees are misshapen")
    inputs = splits[:, :, trees.INPUT]
    _check(bool(((inputs >= 0) & (inputs < column_count)).all()), "a tree reads a column that it lacks")
    return trees.Forest(*map(frozen, trees.forest_of(splits, leaves)))


def each_alone(model: Model, families: Sequence[Family]) -> list[ModelArrays]:
    """What `load_arrays` gives for each one of the families."""
    empty = load_arrays(model, [])
    names = field_names(model.schema.features)
    return [empty._replace(**_arrange([family], names, empty.layout, empty.histories)) for family in families]


def _arrange(
    families: Sequence[Family], names: list[str], layout: ModelLayout, histories: np.ndarray
) -> dict[str, Any]:
    """The parts of `ModelArrays` that depend on its families."""
    ordered = sorted(families, key=lambda family: family.stage)
    if any(family.target in REACTION_TARGETS and family.stage != Stage.SEARCH for family in ordered):
        layout = layout._replace(ads_react_alike=False)
    stage_starts = np.searchsorted([family.stage for family in ordered], np.arange(len(Stage) + 1))
    compiled = compile_families(ordered, names, layout.position_count)
    wanted = np.zeros(len(names), np.bool_)
    wanted[compiled["fields"]] = True
    wanted[histories["fields"]] = True
    return {
        "layout": layout,
        "families": frozen(compiled),
        "stage_starts": frozen(stage_starts),
        "wanted": frozen(wanted),
        **fields_of_matches(compiled[stage_starts[Stage.MATCH] :], names),
    }


def _typed(values: dict, defaults: dict) -> dict:
    """JSON may spell 1.0 as 1, for which Numba would compile every kernel again."""
    return {name: type(defaults[name])(value) for name, value in values.items()}


def verify_arrays(model: Model, arrays: ModelArrays) -> None:
    """Raises ModelError unless every number is finite, and no kernel can read past the end of an array."""
    link = arrays.link
    _check(bool(np.isfinite(link).all()) and link.scale > 0 and link.slope > 0, "its calibration is invalid")
    _check(all(0 <= rank <= MAX_RANK for rank in arrays.factors), "its rank is too high")
    list_terms = [family for family in families_of(model) if family.target == Target.LIST]
    _check(all(family.stage == Stage.SEARCH for family in list_terms), "a list term names an ad")
    for name, (dtype, _) in _ARRAYS.items():
        _check(dtype != "f4" or _is_finite(model.arrays[name]), f"{name} has a non-finite number")

    dictionary = arrays.dictionary
    _check(1 <= dictionary.shape[1] <= MAX_TOPICS + 1, "its number of topics is out of range")
    _check(
        dictionary.min(initial=0) >= 0 and bool((dictionary[:, -1] > 0).all()), "a word has no probability"
    )
    parts, components, histories = arrays.mixture.shape
    _check(histories == len(arrays.histories) <= MAX_HISTORIES, "its histories are misshapen")
    _check(parts == 3 and components <= MAX_RANK, "its mixture is misshapen")
    _check(bool((arrays.mixture[VARIANCE] > 0).all()), "its mixture has no variance")

    # Weights and statistics end in as many zeros as an ad has terms for clicks, which no row is as long as.
    padding = arrays.layout.term_count - CONVERSION_TERMS
    _check_index(model, "weight_index", len(arrays.weights) - padding)
    _check_index(model, "statistic_index", len(arrays.statistics) - padding)
    _check_index(model, "word_index", len(dictionary) - 1)
    _check_records(model, arrays)
    _check_own_columns(model, arrays)


def _check_own_columns(model: Model, arrays: ModelArrays) -> None:
    columns = arrays.feature_columns
    width = sum(map(width_of, model.schema.features)) - arrays.layout.request_width
    _check(arrays.ad_values.shape[1] == width, "its ads' values are misshapen")
    _check(columns["label"].max(initial=0) < LABEL_COUNT, "it compares too many columns")
    for column in columns:
        with np.errstate(all="ignore"):
            ends = rescale(np.array([column["low"], column["high"]]), column["scale"], column["offset"])
            scores = (ends - column["mean"]) / column["deviation"]
        knots = column["knots"][: column["steps"] + 1]
        is_sound = _is_finite(scores) and _is_finite(knots) and column["steps"] >= 0
        _check(is_sound and bool((np.diff(knots) > 0).all()), "a number's scale is invalid")


def _check_records(model: Model, arrays: ModelArrays) -> None:
    last_start = len(arrays.ad_records) - longest_packed(arrays.layout)
    _check(last_start > 0, "its ads are misshapen")
    _check_index(model, "ad_index", last_start)
    count = 1 + sum(map(np.count_nonzero, _parts(arrays.ad_index[:, 1])))
    for entries in _parts(arrays.ad_index[:, 1], _ENTRIES_AT_A_TIME):
        starts = np.append(0, entries[entries > 0].astype(np.int64) - 1)  # The first is for unknown ads.
        ads = unpack_all(arrays.layout, arrays.ad_records, starts)
        _check(ads.records["status"].max() <= UNKNOWN, "its ads are misshapen")
        numbers = ads.records["number"]
        is_stored = numbers.min() >= -1 and numbers.max() + 1 < min(count, len(arrays.ad_values))
        _check(is_stored, "an ad's number is out of range")
        _check(_is_finite(ads.terms) and _is_finite(ads.records["codes"]), "an ad has a non-finite number")


def _check_index(model: Model, name: str, last_row: int) -> None:
    index = model.arrays[name]
    # Without an empty entry, a search would never end.
    is_sound = index.shape[1] == 2 and any(part.min() == 0 for part in _parts(index[:, 1]))
    _check(is_sound, f"{name} is misshapen")
    largest = max(int(part.max()) for part in _parts(index[:, 1]))
    _check(largest - 1 <= last_row, f"{name} has an index out of range")


def _is_finite(array: np.ndarray) -> bool:
    return all(np.isfinite(part).all() for part in _parts(array.reshape(-1)))


def _parts(array: np.ndarray, length: int = _NUMBERS_AT_A_TIME) -> Iterator[np.ndarray]:
    return (array[first : first + length] for first in range(0, len(array), length))


def _check(condition: bool, fault: str) -> None:
    if not condition:
        raise ModelError(f"the model cannot be served because {fault}; train or activate another")
