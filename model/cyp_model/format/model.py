"""The stored form of a model: safetensors arrays, with a JSON manifest in the header."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.numpy

from cyp_model.errors import ModelError
from cyp_model.schema import Schema

FORMAT_VERSION = 2
VERSION_LENGTH = 12

# A manifest's `requires` names the additions to the format that change its scores. This release knows these.
_KNOWN_ADDITIONS: frozenset[str] = frozenset(["conversions"])
_NUMBER_TYPES = {"F": "float", "I": "int", "U": "uint", "B": "bool"}


def version_of(blob: bytes | memoryview) -> str:
    return hashlib.sha256(blob).hexdigest()[:VERSION_LENGTH]


@dataclass(frozen=True, eq=False)
class Model:
    arrays: dict[str, np.ndarray]
    manifest: dict[str, Any]

    def to_bytes(self) -> bytes:
        manifest = json.dumps({"format_version": FORMAT_VERSION, **self.manifest}, sort_keys=True)
        # safetensors copies an array's memory as it lies, whatever its strides.
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        return safetensors.numpy.save(arrays, {"manifest": manifest})

    @cached_property
    def blob(self) -> bytes | memoryview:
        """The model as a file of the current format."""
        return self.to_bytes()

    @cached_property
    def stored_blob(self) -> bytes | memoryview:
        """The file that `version` is the hash of. It is `blob`, unless the model was migrated."""
        return self.blob

    @cached_property
    def version(self) -> str:
        return version_of(self.stored_blob)

    @cached_property
    def schema(self) -> Schema:
        return Schema.from_json(self.manifest["schema"])

    @property
    def summary(self) -> dict[str, Any]:
        """The manifest, without the probes that only a loader needs."""
        return {key: value for key, value in self.manifest.items() if key != "probes"}

    def over(self, copy: memoryview) -> "Model":
        """The same version, whose arrays are views of this copy of `blob`."""
        model = Model.from_bytes(copy, self.version)
        vars(model)["stored_blob"] = self.stored_blob
        return model

    @classmethod
    def from_bytes(cls, blob: bytes | memoryview, version: str | None = None) -> "Model":
        """Opens a file of any format so far. Pass its `version` if it is already hashed.

        In the current format, the arrays are read-only views of `blob`.
        """
        stored = memoryview(blob).toreadonly()
        current = stored
        try:
            model = _parse(stored)
            if model.manifest["format_version"] == 1:
                from cyp_model.format.format_1 import migrate  # It loads Numba.

                current = memoryview(cls(*migrate(model.arrays, model.manifest)).to_bytes())
                model = _parse(current)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ModelError(f"the model is corrupt ({error}); train or activate another") from error
        vars(model).update(blob=current, stored_blob=stored, version=version or version_of(stored))
        return model


def _parse(blob: memoryview) -> Model:
    data_start = 8 + int.from_bytes(blob[:8], "little")
    header = json.loads(bytes(blob[8:data_start]))
    manifest = json.loads(header.pop("__metadata__")["manifest"])
    if manifest["format_version"] > FORMAT_VERSION:
        raise ModelError(
            f"the model has format {manifest['format_version']} and this release reads up to "
            f"{FORMAT_VERSION}; upgrade cyp-ranker"
        )
    unknown = sorted(set(manifest.get("requires", [])) - _KNOWN_ADDITIONS)
    if unknown:
        raise ModelError(
            f"the model needs {', '.join(unknown)}, which this release lacks; upgrade cyp-ranker"
        )
    return Model({name: _array(blob[data_start:], **spec) for name, spec in header.items()}, manifest)


def _array(data: memoryview, dtype: str, shape: list[int], data_offsets: list[int]) -> np.ndarray:
    """safetensors' own loader would copy the array, and hold the GIL meanwhile."""
    start, end = data_offsets
    array = np.frombuffer(data[start:end], _NUMBER_TYPES[dtype[0]] + dtype.lstrip("BFILOU")).reshape(shape)
    if not array.flags.aligned:
        raise ValueError("an array is misaligned")
    return array
