"""A feature's cells: what kind they show, and their values as that kind. Each distinct cell is read once."""

from collections.abc import Callable
from contextlib import suppress
from inspect import unwrap

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyp_model.errors import CypError, RequestError
from cyp_model.limits import MAX_ITEMS
from cyp_model.lists import FeatureColumn
from cyp_model.schema import Column
from cyp_model.schema.kinds import LARGEST_NUMBER, MISSING_SPELLINGS, Encoding
from cyp_model.schema.text import normalise, single_spaced
from cyp_trainer.reading import values

NO_NUMBER = r"(?i)^(null|none|nil|nan|n/?a|[+-]?inf(inity)?|#[a-z/0]+[!?]|[-?.])$"  # A category may be these.
TRUE = ("true", "yes")
FALSE = ("false", "no")
PLAIN_NUMBER = r"^-?(\d+\.?\d*|\.\d+)([Ee][+-]?\d{1,3})?$"
GROUPED = r"[1-9]\d{{0,2}}({}\d{{3}})+"  # digits in threes, given the mark between them
DECIMAL_POINT = rf"^-?(\d*\.\d+|{GROUPED.format(',')}(\.\d+)?)$"
DECIMAL_COMMA = rf"^-?(\d+,\d+|{GROUPED.format('[.]')}(,\d+)?)$"
TIDYING = {
    r"^\((.*)\)$|^(.*)-$|^\x{2212}(.*)": r"-\1\2\3",  # as accountants and typographers write a minus
    r"^(?:\+|(-?)\p{Sc} ?)": r"\1",
    r" ?[\p{Sc}%]$": "",
}
SPACE = "[ '’]"
SPACED_DIGITS = rf"^-?{GROUPED.format(SPACE)}([.,]\d+)?$"
SEVERAL = r"""^\[\s*(["'\d.-].*|null.*)?\]$|\S\|\S"""  # `Kettles | Exact` is one name.
FEW_WORDS = 5
RARE = 0.01  # of the distinct cells
MIN_LONG_ID_SHARE = 0.1  # of the distinct cells. One huge number among small ones is an outlier.
# What the usual cleaners make of single-spaced ASCII.
QUICK_CLEANERS: dict[Callable[[str], str], Callable[[pa.Array], pa.Array]] = {
    normalise: pc.ascii_lower,
    single_spaced: lambda texts: texts,
}


class FeatureCells:
    """`texts` are the distinct cells, trimmed, and `codes` has each cell's place among them.

    A column that a file stores as floats has only `floats`.
    """

    def __init__(self, cells: pa.ChunkedArray) -> None:
        self.floats = None
        if pa.types.is_floating(cells.type):
            self.floats = cells.to_numpy()
            return
        coded = pc.dictionary_encode(cells.cast(pa.large_string()).fill_null("")).combine_chunks()
        self.texts = pc.utf8_trim_whitespace(coded.dictionary)
        self.codes = coded.indices.to_numpy()

    def filled_texts(self) -> pa.Array:
        """The distinct cells that are not missing."""
        if self.floats is not None:
            return _spelled(np.unique(self.floats[np.isfinite(self.floats)]))
        return self.texts.filter(pc.invert(_is_in(self.texts, MISSING_SPELLINGS)))

    def read(self, column: Column, warn: Callable[[str], None]) -> FeatureColumn:
        """A value for each cell. One that is not of the column's kind is missing, with a notice."""
        if self.floats is not None:
            if column.encoding == Encoding.NUMBER and column.traits.number_type is float:
                return FeatureColumn(_bounded(self.floats))
            distinct, codes = np.unique(self.floats, return_inverse=True)
            return FeatureCells(pa.chunked_array([_spelled(distinct)])).read(column, warn).take(codes)
        texts = _blanked(self.texts, _is_in(self.texts, column.traits.missing_spellings))
        if column.encoding == Encoding.NUMBER:
            numbers = _read_numbers(texts, column)
            is_unread = np.isnan(numbers) & ~_matches(texts, f"{NO_NUMBER}|^$")
            self._report(column, is_unread, f"not a {column.kind}", np.isnan(numbers).all(), warn)
            return FeatureColumn(_bounded(numbers)[self.codes])
        if column.encoding == Encoding.KEYS:
            return _coded(_cleaned_lists(texts, column)).take(self.codes)
        is_long = pc.utf8_length(texts).to_numpy() > column.max_length
        self._report(column, is_long, f"over {column.max_length} characters", is_long.all(), warn)
        return _coded(_cleaned(_blanked(texts, is_long), column)).take(self.codes)

    def _report(
        self, column: Column, is_unread: np.ndarray, why: str, is_all: bool, warn: Callable[[str], None]
    ) -> None:
        if not is_unread.any():
            return
        example = pc.min(self.texts.filter(is_unread)).as_py()[:40]
        if is_all:
            raise CypError(f"Every value of {column.name} is {why}, such as {example!r}. Check the column.")
        count = np.count_nonzero(is_unread[self.codes])
        warn(f"Values of {column.name} read as missing: {count:,} ({why}, such as {example!r})")


def kind_of(*sources: FeatureCells) -> str:
    """Goes by the distinct cells, so that neither their format nor how often each occurs matters."""
    if all(cells.floats is not None and np.isfinite(cells.floats).any() for cells in sources):
        return "number"
    texts = pa.concat_arrays([cells.filled_texts() for cells in sources]).unique()
    if np.count_nonzero(_matches(texts, SEVERAL)) > RARE * len(texts):
        return "categories"
    texts = texts.filter(~_matches(texts, NO_NUMBER))
    is_number = ~np.isnan(_numbers(texts))
    words = pc.utf8_lower(texts.filter(~is_number))
    if len(words) and _mask(_is_in(words, TRUE + FALSE)).all() and not np.isnan(_booleans(texts)).any():
        return "boolean"
    count = np.count_nonzero(is_number)
    numbers = texts.filter(is_number)
    # Codes may be digits by chance, but seldom have decimals.
    has_decimals = _matches(numbers, r"[.,]\d*[1-9]").any()
    most_words = count / 2 if has_decimals else max(min(count / FEW_WORDS, FEW_WORDS), RARE * count)
    return "number" if count and len(words) <= most_words and not _are_ids(numbers) else "category"


def _are_ids(numbers: pa.Array) -> bool:
    """Whether reading them as floats would lose leading zeros or digits."""
    if not _matches(numbers, r"^-?\d+$").all():
        return False
    is_long = np.abs(_numbers(numbers)) >= 2**53
    return bool(_matches(numbers, r"^0\d").any() or is_long.mean() > MIN_LONG_ID_SHARE)


def _read_numbers(texts: pa.Array, column: Column) -> np.ndarray:
    """NaN for what the column's kind cannot read."""
    if column.traits.parse is None:
        return _booleans(texts) if column.traits.number_type is bool else _numbers(texts)
    numbers = np.full(len(texts), np.nan)
    for place, text in enumerate(texts.to_pylist()):
        with suppress(RequestError):
            (numbers[place],) = column.parsed([text])
    return numbers


def _numbers(texts: pa.Array) -> np.ndarray:
    """NaN for what is no number. Whether 1,234 and 1.234 hold decimals follows from the other cells."""
    scale = np.ones(len(texts))
    if not _matches(texts, f"{PLAIN_NUMBER}|^$").all():
        scale = np.where(_matches(texts, "%$"), 100, 1)
        texts = pc.utf8_normalize(texts, "NFKC")
        for pattern, replacement in TIDYING.items():
            texts = pc.replace_substring_regex(texts, pattern, replacement)
        joined = pc.replace_substring_regex(texts, r"[^\d.,-]", "")
        texts = pc.if_else(_matches(texts, SPACED_DIGITS), joined, texts)
        fits_point = _matches(texts, DECIMAL_POINT)
        fits_comma = _matches(texts, DECIMAL_COMMA)
        is_comma_custom = (fits_comma & ~fits_point).any() and not (fits_point & ~fits_comma).any()
        texts = pc.case_when(
            pa.StructArray.from_arrays([fits_comma & (is_comma_custom | ~fits_point), fits_point], "cp"),
            pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", "."),
            pc.replace_substring(texts, ",", ""),
            texts,
        )
    plain = pc.if_else(_matches(texts, PLAIN_NUMBER), texts, None)
    return plain.cast(pa.float64()).to_numpy(zero_copy_only=False) / scale


def _bounded(numbers: np.ndarray) -> np.ndarray:
    """Infinity is missing, since no request can send it. Adding zero turns -0 into 0."""
    return np.where(np.isfinite(numbers), np.clip(numbers, -LARGEST_NUMBER, LARGEST_NUMBER) + 0.0, np.nan)


def _booleans(texts: pa.Array) -> np.ndarray:
    texts = pc.utf8_lower(texts)
    is_true = _mask(_is_in(texts, [*TRUE, "t", "y", "1", "1.0"]))
    is_false = _mask(_is_in(texts, [*FALSE, "f", "n", "0", "0.0"]))
    return np.select([is_true, is_false], [1.0, 0.0], np.nan)


def _cleaned(texts: pa.Array, column: Column) -> pa.Array:
    """As the model cleans a request's value. Python sees only the texts that Arrow cannot clean."""
    if _matches(texts, r"^(-?\d+(\.0)?)?$").all():  # A table with blanks turns the integer 2 into 2.0.
        texts = pc.replace_substring_regex(texts, r"\.0$", "")
    quick = QUICK_CLEANERS.get(unwrap(column.traits.clean))
    is_done = _matches(texts, r"^([!-~]+( [!-~]+)*)?$" if quick else "^$")
    others = list(map(column.clean, texts.filter(~is_done).to_pylist()))
    done = quick(texts) if quick else texts
    return pc.replace_with_mask(done, pa.array(~is_done), pa.array(others, texts.type))


def _cleaned_lists(texts: pa.Array, column: Column) -> pa.Array:
    """Each list's first items, cleaned, a line each."""
    items, _ = values.items("cell", "VARCHAR")
    with duckdb.connect() as database:
        relation = database.from_arrow(pa.table({"cell": texts}))
        lists = relation.select(f"coalesce({items}, [cell])").to_arrow_table()[0]
    cells = FeatureCells(pc.list_flatten(lists))
    is_missing = _is_in(cells.texts, column.traits.missing_spellings)
    cleaned = _cleaned(_blanked(cells.texts, is_missing), column).take(cells.codes)
    is_kept = pc.binary_length(cleaned).to_numpy() > 0
    lengths = np.bincount(pc.list_parent_indices(lists).to_numpy()[is_kept], minlength=len(texts))
    lists = pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths)), cleaned.filter(is_kept))
    return pc.binary_join(pc.list_slice(lists, 0, MAX_ITEMS), pa.scalar("\n", cleaned.type))


def _coded(labels: pa.Array) -> FeatureColumn:
    """Each text's place among the distinct ones, sorted."""
    codes = pc.rank(labels, tiebreaker="dense").to_numpy().astype(np.int32) - 1
    example = np.zeros(codes.max(initial=-1) + 1, np.int64)
    example[codes] = np.arange(len(codes))
    return FeatureColumn(codes, labels.take(example).to_pylist())


def _spelled(floats: np.ndarray) -> pa.Array:
    """As a text file has them."""
    with duckdb.connect() as database:
        texts = database.from_arrow(pa.table({"cell": floats})).select("cell::VARCHAR").to_arrow_table()[0]
    return texts.combine_chunks().cast(pa.large_string())


def _blanked(texts: pa.Array, mask: pa.Array | np.ndarray) -> pa.Array:
    return pc.if_else(mask, pa.scalar("", texts.type), texts)


def _mask(flags: pa.Array) -> np.ndarray:
    return flags.to_numpy(zero_copy_only=False)


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return _mask(pc.match_substring_regex(texts, pattern))


def _is_in(texts: pa.Array, known: tuple[str, ...] | list[str]) -> pa.Array:
    return pc.is_in(texts, pa.array(known, texts.type))
