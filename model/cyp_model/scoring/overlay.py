"""An overlay: weights that `cyp learn` adds to a model's, in families and a table of their own.

They are looked up for each match, so the sums that stored and cached ad records hold stay true.
The table also says how much doubt is left about each new ad, under keys that no family reads.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cyp_model.features.arrays import NO_WEIGHTS, ModelArrays, frozen
from cyp_model.features.families import Family, compile_families, fields_of_matches
from cyp_model.features.fields import Stage, field_names
from cyp_model.features.records import WARM
from cyp_model.format.model import Model
from cyp_model.kernels.hashing import mix_all, salt_of
from cyp_model.kernels.index import build_index, find_all

OWN_EFFECT = Family("ad", ("ad.id",), part="LB")
UNTRIED = salt_of("untried ad")  # The key of the variance of a new ad that no feedback has named.


class Overlay(NamedTuple):
    delta: int  # the number of the latest one in it
    families: Sequence[Family]  # Each adds one weight to one of an ad's terms, and reads none of its text.
    weights: np.ndarray = NO_WEIGHTS  # from `overlay_index`


def overlay_index(keys: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """An index whose rows are the weights' own 32 bits, which saves each lookup a miss of the CPU's cache."""
    return build_index(keys, weights.astype(np.float32).view(np.uint32).astype(np.int64))


def variance_keys(weight_keys: np.ndarray) -> np.ndarray:
    """Where new ads' variances are, from the keys of their OWN_EFFECT."""
    return mix_all(weight_keys)


def ad_variances(arrays: ModelArrays, records: np.ndarray) -> np.ndarray:
    """(ads,): the variance of each new ad's log odds. It is 0 for the others, and with no overlay."""
    keys = np.append(variance_keys(OWN_EFFECT.keys(records["key"])), UNTRIED)
    bits = find_all(arrays.overlay_index, keys)
    bits[bits < 0] = max(bits[-1], 0)
    return bits[:-1].astype(np.uint32).view(np.float32) * is_new_ad(records)


def is_new_ad(records: np.ndarray) -> np.ndarray:
    """A mask of the ads with no click history. A wholly rewritten one has no weights of its own to learn."""
    return (records["status"] != WARM) & (records["rewritten"] < 100)


def lay_over(arrays: ModelArrays, model: Model, overlay: Overlay) -> ModelArrays:
    """The model's `arrays` with the overlay. Nothing large is copied."""
    names = field_names(model.schema.features)
    families = compile_families(overlay.families, names, arrays.layout.position_count)
    wanted = arrays.wanted.copy()
    wanted[families["fields"]] = True
    of_matches = [
        arrays.families[arrays.stage_starts[Stage.MATCH] :],
        arrays.dense_families["family"],
        families,
    ]
    return arrays._replace(
        wanted=frozen(wanted),
        overlay_families=frozen(families),
        overlay_index=frozen(overlay.weights),
        **fields_of_matches(np.concatenate(of_matches), names),
    )
