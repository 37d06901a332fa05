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


def version_of(blob: bytes) -> str:
    return hashlib.sha256(blob).hexdigest()[:12]


@dataclass(frozen=True, eq=False)
class Model:
    arrays: dict[str, np.ndarray]
    manifest: dict[str, Any]

    def to_bytes(self) -> bytes:
        manifest = json.dumps({**self.manifest, "format_version": FORMAT_VERSION}, sort_keys=True)
        return safetensors.numpy.save(self.arrays, {"manifest": manifest})

    @cached_property
    def version(self) -> str:
        return version_of(self.to_bytes())

    @classmethod
    def from_bytes(cls, blob: bytes) -> "Model":
        try:
            header = json.loads(blob[8 : 8 + int.from_bytes(blob[:8], "little")])
            manifest = json.loads(header["__metadata__"]["manifest"])
            if manifest["format_version"] > FORMAT_VERSION:
                raise ModelError(
                    f"the model has format {manifest['format_version']} and this release reads up to "
                    f"{FORMAT_VERSION}; upgrade cyp-ranker"
                )
            model = cls(safetensors.numpy.load(blob), manifest)
        except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise ModelError(f"the model is corrupt ({error}); train or activate another") from error
        vars(model)["version"] = version_of(blob)
        return model
