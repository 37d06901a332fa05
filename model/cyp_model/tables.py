"""A model's arrays as kernels read them, checked first because Numba does not check bounds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cyp_model.errors import ModelError
from cyp_model.features.families import Family, compile_families
from cyp_model.features.fields import FIELD_COUNT, FIELD_NAMES, MAX_BINS, MAX_HISTORIES, MAX_RANK, Level
from cyp_model.features.records import MAX_WORDS, RECORD, UNKNOWN
from cyp_model.format.model import Model
from cyp_model.layout import WIDTH, Target
from cyp_model.limits import MAX_DEPTH

PADDING = WIDTH  # Zeros after the last row of `weights` and `facts`, so that no read can pass the end.
MAX_TOPICS = 256
_BLOCK_BYTES = 1 << 20


class Form(NamedTuple):
    """The model's scalars."""

    logistic: bool = True  # h is the logistic and g the identity; otherwise h is the identity,
    scale: float = 1.0  # and g(f) = scale * softplus(slope * f + shift)
    slope: float = 1.0
    shift: float = 0.0
    topics_per_ad: int = 3
    factor_count: int = 0
    factors_are_codes: bool = False  # for an ad that has no factors of its own


class Tables(NamedTuple):
    weight_index: np.ndarray
    weights: np.ndarray
    fact_index: np.ndarray
    facts: np.ndarray
    word_index: np.ndarray
    dictionary: np.ndarray  # a row a word: its probability in each topic, then in the background
    mixture: np.ndarray  # (log weight, mean, variance) x component x history
    edges: np.ndarray  # a row a field: the borders between its bins
    families: np.ndarray  # in order of level
    levels: np.ndarray  # where each level's families start
    histories: np.ndarray
    wanted: np.ndarray  # for each field, whether anything reads it
    form: Form


class Inventory(NamedTuple):
    """The ads that the model knows. The last record is that of an ad of which nothing is known."""

    index: np.ndarray  # type: ignore[assignment]
    records: np.ndarray


def frozen(array: np.ndarray) -> np.ndarray:
    """Numba compiles read-only arrays apart from others, so a model's arrays are always read-only."""
    view = np.require(array, requirements=["C", "A"]).view()
    view.flags.writeable = False
    return view


def families_of(model: Model, key: str = "families") -> list[Family]:
    return [Family.from_json(stored) for stored in model.manifest[key]]


def with_families(tables: Tables, families: Sequence[Family], max_depth: int) -> Tables:
    """The same model with only these families."""
    ordered = sorted(families, key=lambda family: family.level)
    levels = np.searchsorted([family.level for family in ordered], np.arange(len(Level) + 1))
    compiled = compile_families(ordered, max_depth)
    wanted = np.zeros(FIELD_COUNT, np.bool_)
    wanted[compiled["fields"]] = wanted[tables.histories["fields"]] = True
    return tables._replace(families=frozen(compiled), levels=frozen(levels), wanted=frozen(wanted))


def load_tables(model: Model) -> Tables:
    manifest, families, histories = model.manifest, families_of(model), families_of(model, "histories")
    max_depth = manifest["settings"]["max_depth"]
    form = Form(**{name: type(Form._field_defaults[name])(value) for name, value in manifest["form"].items()})
    _check(type(max_depth) is int and 1 <= max_depth <= MAX_DEPTH, "its maximum depth is out of range")
    _check(bool(np.isfinite(form).all()) and form.scale > 0 and form.slope > 0, "its calibration is invalid")
    _check(0 <= form.factor_count <= MAX_RANK and 0 <= form.topics_per_ad <= MAX_RANK, "its rank is too high")
    _check(
        all(f.level == Level.SEARCH for f in families if f.target == Target.LIST), "a list term names an ad"
    )

    weights, facts = _array(model, "weights", "f4", 1), _array(model, "facts", "f4", 1)
    dictionary, mixture = _array(model, "dictionary", "f4", 2), _array(model, "mixture", "f4", 3)
    _check(1 <= dictionary.shape[1] <= MAX_TOPICS + 1, "its number of topics is out of range")
    _check(_extremes(dictionary)[0] >= 0 and bool((dictionary[:, -1] > 0).all()), "a word has no probability")
    _check(len(histories) <= MAX_HISTORIES, "it has too many histories")
    _check(
        mixture.shape[::2] == (3, len(histories)) and mixture.shape[1] <= MAX_RANK, "its mixture is misshapen"
    )
    _check(bool((mixture[2] > 0).all()), "its mixture has no variance")

    edges = np.full((FIELD_COUNT, MAX_BINS - 1), np.inf, np.float32)
    for name, borders in manifest["edges"].items():
        edges[FIELD_NAMES.index(name), : len(borders)] = borders
    tables = Tables(
        _index(model, "weight_index", len(weights) - PADDING + 1),
        weights,
        _index(model, "fact_index", len(facts) - PADDING + 1),
        facts,
        _index(model, "word_index", len(dictionary)),
        dictionary,
        mixture,
        frozen(edges),
        histories=frozen(compile_families(histories, max_depth)),
        form=form,
        **dict.fromkeys(("families", "levels", "wanted"), np.empty(0)),
    )
    return with_families(tables, families, max_depth)


def load_inventory(model: Model) -> Inventory:
    records = _array(model, "ad_records", "u8", 1).view(RECORD)
    _check(len(records) > 0 and _extremes(records["status"])[1] <= UNKNOWN, "its ads are misshapen")
    _check(
        _extremes(records["word_count"])[1] <= MAX_WORDS and _extremes(records["topic_count"])[1] <= MAX_RANK,
        "an ad's counts are out of range",
    )
    _check(_finite(records["profile"]) and _finite(records["codes"]), "an ad has a non-finite number")
    _array(model, "ad_lines", "u1", 1)
    _check(len(_array(model, "ad_line_starts", "i8", 1)) == len(records) + 1, "its ads' text is misshapen")
    return Inventory(_index(model, "ad_index", len(records)), records)


def _array(model: Model, name: str, dtype: str, dimensions: int) -> np.ndarray:
    array = model.arrays[name]
    _check(array.dtype == dtype and array.ndim == dimensions, f"{name} has the wrong type or shape")
    _check(dtype != "f4" or _finite(array), f"{name} has a non-finite number")
    return frozen(array)


def _extremes(array: np.ndarray) -> tuple[float, float]:
    """The least and greatest value, or NaN. In blocks, so that a reload can pause between them."""
    step = max(1, _BLOCK_BYTES // max(1, array.strides[0]))
    blocks = [array[first : first + step] for first in range(0, len(array) if array.size else 0, step)]
    extremes = np.array([(block.min(), block.max()) for block in blocks] or [(0, 0)])
    return extremes[:, 0].min(), extremes[:, 1].max()


def _finite(array: np.ndarray) -> bool:
    return bool(np.isfinite(_extremes(array)).all())


def _index(model: Model, name: str, rows: int) -> np.ndarray:
    index = _array(model, name, "u4", 2)
    _check(index.shape[1] == 3 and len(index) > 0, f"{name} is misshapen")
    least, greatest = _extremes(index[:, 2])
    _check(least == 0, f"{name} is misshapen")  # Without an empty entry, a search would never end.
    _check(int(greatest) <= rows, f"{name} has an index out of range")
    return index


def _check(condition: bool, fault: str) -> None:
    if not condition:
        raise ModelError(f"the model cannot be served because {fault}; train or activate another")
