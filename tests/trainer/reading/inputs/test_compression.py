import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib

import pyarrow as pa
import pytest

from cyp_model.errors import CypError
from cyp_trainer.reading import read_lists, read_log
from tests.trainer.reading.files import write

SUMS = [{"query": "café", "ads": ["a", "b"], "clicks": [3, 0], "impressions": 20}]


def zipped(content, names=("report/log", "__MACOSX/._log")):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name in names:
            writer.writestr(name, content)
    return archive.getvalue()


COMPRESSORS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda content: b"".join(
        pa.compress(part, "zstd", asbytes=True) for part in (content[:9], content[9:])
    ),
    "lz4": lambda content: pa.compress(content, "lz4", asbytes=True),
    "deflate": zlib.compress,
    "zip": zipped,
}


@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_compressed_file_is_read_and_is_refused_if_cut(tmp_path, name):
    packed = tmp_path / "packed"
    packed.write_bytes(COMPRESSORS[name](write(tmp_path / "log.csv", SUMS).read_bytes()))
    assert read_lists(packed).queries == ["café"]
    packed.write_bytes(packed.read_bytes()[:-5])
    with pytest.raises(CypError, match=f"the {name} file is damaged or cut short"):
        read_log(packed)


def test_an_archive_or_an_unknown_format_is_named_as_the_cause(tmp_path):
    log = write(tmp_path / "log.csv", SUMS)
    with tarfile.open(tmp_path / "tar", "w:gz") as archive:
        archive.add(log, "a-long-name-for-a-log.csv")
    (tmp_path / "zip").write_bytes(zipped(log.read_bytes(), ["a.csv", "b.csv"]))
    (tmp_path / "avro").write_bytes(b"Obj\x01\x04\x14avro.codec")
    for name, message in {
        "tar": "format is not known",
        "zip": "holds 2 files",
        "avro": "format is not known",
    }.items():
        with pytest.raises(CypError, match=message):
            read_log(tmp_path / name)
