import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from cyp_model import Ranker
from cyp_model.errors import ModelError
from cyp_model.format.model import FORMAT_VERSION, Model

ARRAYS = {
    "transposed": np.arange(6, dtype=np.float32).reshape(2, 3).T,
    "strided": np.arange(9, dtype=np.int64)[::2],
    "bytes": np.arange(3, dtype=np.uint8),
    "flags": np.array([True, False, True]),
    "halves": np.ones(3, np.float16),
    "empty": np.zeros((0, 4), np.int32),
    "scalar": np.array(2.5),
}
BLOB = Model(ARRAYS, {"note": "é"}).to_bytes()


def test_arrays_come_back_as_safetensors_reads_them_without_a_copy():
    model = Model.from_bytes(BLOB)
    assert model.manifest == {"note": "é", "format_version": FORMAT_VERSION}
    for name, array in safetensors.numpy.load(BLOB).items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
        np.testing.assert_array_equal(model.arrays[name], array, strict=True)
        assert not model.arrays[name].flags.writeable
    assert np.shares_memory(model.arrays["strided"], np.frombuffer(BLOB, np.uint8))


def test_the_version_depends_on_the_content_alone():
    version = Model.from_bytes(BLOB).version
    assert Model(dict(reversed(ARRAYS.items())), {"note": "é"}).version == version
    assert Model(ARRAYS, {"note": "e"}).version != version


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(ModelError, match="upgrade"):
        Model.from_bytes(Model(ARRAYS, {"format_version": FORMAT_VERSION + 1}).to_bytes())


@given(st.integers(0, len(BLOB) - 1))
def test_a_truncated_file_is_refused(length):
    with pytest.raises(ModelError):
        Model.from_bytes(BLOB[:length])


def test_an_addition_to_the_format_is_ignored_unless_the_model_requires_it(model):
    arrays = model.arrays | {"precisions": np.ones_like(model.arrays["weights"])}
    assert Ranker(Model.from_bytes(Model(arrays, model.manifest).to_bytes()), warm_options=False)
    with pytest.raises(ModelError, match="needs trees, which this release lacks; upgrade"):
        Model.from_bytes(Model(arrays, model.manifest | {"requires": ["trees"]}).to_bytes())
