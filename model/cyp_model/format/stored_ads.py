"""The ads that a model knows: their packed records, and their ids and text in compressed blocks."""

import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np

from cyp_model.features.arrays import ModelLayout
from cyp_model.features.records import AdRecords, longest_packed, pack_records
from cyp_model.kernels.hashing import pack, utf8
from cyp_model.kernels.index import build_index

_ADS_IN_A_BLOCK = 24  # More would compress better, and take longer to read one ad from.
_SAMPLED_ADS = 100  # Every block is compressed as if it followed their text, since ads say the same things.
_decode_block = msgspec.msgpack.Decoder(list[tuple[bytes, bytes]]).decode


def ad_arrays(
    layout: ModelLayout, ads: AdRecords, ids: Sequence[str], texts: Sequence[bytes]
) -> dict[str, np.ndarray]:
    """The stored arrays. `ads` has the record for unknown ads first, and then one for each id."""
    ads.records["number"] = np.arange(-1, len(ids))
    packed, starts = pack_records(ads)
    pairs = list(zip(map(utf8, ids), texts, strict=True))
    blocks = [pairs[first : first + _ADS_IN_A_BLOCK] for first in range(0, len(pairs), _ADS_IN_A_BLOCK)]
    sample = msgspec.msgpack.encode(pairs[:: max(len(pairs) // _SAMPLED_ADS, _ADS_IN_A_BLOCK)])
    sample = sample[-(1 << zlib.MAX_WBITS) :]
    primed = zlib.compressobj(zdict=sample)

    def compress(block: bytes) -> bytes:
        compressor = primed.copy()
        return compressor.compress(block) + compressor.flush()

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        compressed = pack(list(threads.map(compress, map(msgspec.msgpack.encode, blocks))))
    return {
        "ad_index": build_index(ads.records["key"][1:].copy(), starts[1:-1]),
        "ad_records": np.pad(packed, (0, longest_packed(layout))),
        "ad_texts": compressed.data,
        "ad_text_starts": compressed.starts,
        "ad_text_sample": np.frombuffer(sample, np.uint8),
    }


class AdTexts:
    """Reads the stored text of ads, which is what `Lines.of_ad` gave in training."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._data = arrays["ad_texts"].data
        self._starts = arrays["ad_text_starts"].data
        self._sample = bytes(arrays.get("ad_text_sample", b""))  # The first models of format 2 have none.

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        """Every ad's id and text."""
        for block in range(len(self._starts) - 1):
            for ad_id, text in self._block(block):
                yield ad_id.decode("utf-8", "surrogatepass"), text

    def of(self, numbers: Sequence[int]) -> list[bytes]:
        """The text for each record's `number`. It is empty for -1, an ad that is not stored."""
        needed = {number // _ADS_IN_A_BLOCK for number in numbers if number >= 0}
        blocks = {block: self._block(block) for block in needed}
        return [blocks[n // _ADS_IN_A_BLOCK][n % _ADS_IN_A_BLOCK][1] if n >= 0 else b"" for n in numbers]

    def _block(self, block: int) -> list[tuple[bytes, bytes]]:
        compressed = self._data[self._starts[block] : self._starts[block + 1]]
        return _decode_block(zlib.decompressobj(zdict=self._sample).decompress(compressed))
