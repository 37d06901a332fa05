"""An overlay: weights that `cyp learn` adds to a model's, in families and a table of their own.

They are looked up for each match, so the sums that stored and cached ad records hold stay true.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cyp_model.features.arrays import NO_WEIGHTS, ModelArrays, frozen
from cyp_model.features.families import Family, compile_families
from cyp_model.features.fields import field_names
from cyp_model.format.model import Model
from cyp_model.kernels.index import build_index


class Overlay(NamedTuple):
    delta: int  # the number of the latest one in it
    families: Sequence[Family]  # Each adds one weight to one of an ad's terms, and reads none of its text.
    weights: np.ndarray = NO_WEIGHTS  # from `overlay_index`


def overlay_index(keys: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """An index whose rows are the weights' own 32 bits, which saves each lookup a miss of the CPU's cache."""
    return build_index(keys, weights.astype(np.float32).view(np.uint32).astype(np.int64))


def lay_over(arrays: ModelArrays, model: Model, overlay: Overlay) -> ModelArrays:
    """The model's `arrays` with the overlay. Nothing large is copied."""
    names = field_names(model.schema.features)
    families = compile_families(overlay.families, names, arrays.layout.position_count)
    wanted = arrays.wanted.copy()
    wanted[families["fields"]] = True
    return arrays._replace(
        wanted=frozen(wanted), overlay_families=frozen(families), overlay_index=frozen(overlay.weights)
    )
