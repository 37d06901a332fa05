"""The stored form of a model: safetensors arrays, with a JSON manifest in the header."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.numpy

from cyp_model.errors import ModelError

FORMAT_VERSION = 1
VERSION_LENGTH = 12

_KINDS = {"F": "float", "I": "int", "U": "uint", "B": "bool"}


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
        """The stored form. A loaded model's arrays are views of it."""
        return self.to_bytes()

    @cached_property
    def version(self) -> str:
        return version_of(self.blob)

    @property
    def summary(self) -> dict[str, Any]:
        """The manifest, without the probes that only a loader needs."""
        return {key: value for key, value in self.manifest.items() if key != "probes"}

    @classmethod
    def from_bytes(cls, blob: bytes | memoryview, version: str | None = None) -> "Model":
        """The arrays are read-only views of `blob`. Pass its `version` if it is already hashed."""
        view = memoryview(blob).toreadonly()
        try:
            data_start = 8 + int.from_bytes(view[:8], "little")
            header = json.loads(bytes(view[8:data_start]))
            manifest = json.loads(header.pop("__metadata__")["manifest"])
            if manifest["format_version"] > FORMAT_VERSION:
                raise ModelError(
                    f"the model has format {manifest['format_version']} and this release reads up to "
                    f"{FORMAT_VERSION}; upgrade cyp-ranker"
                )
            model = cls({name: _array(view[data_start:], **spec) for name, spec in header.items()}, manifest)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ModelError(f"the model is corrupt ({error}); train or activate another") from error
        vars(model).update(blob=view, version=version or version_of(view))
        return model


def _array(data: memoryview, dtype: str, shape: list[int], data_offsets: list[int]) -> np.ndarray:
    """safetensors' own loader would copy the array, and hold the GIL meanwhile."""
    start, end = data_offsets
    array = np.frombuffer(data[start:end], _KINDS[dtype[0]] + dtype.lstrip("BFILOU")).reshape(shape)
    if not array.flags.aligned:
        raise ValueError("an array is misaligned")
    return array
