"""A model's figures on parts of a log, by one column at a time, and the parts where it is clearly weak."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import kl_div

from cyp_model.ads import Ad
from cyp_model.lists import FeatureColumn, Lists
from cyp_model.schema import DEFAULT_SCHEMA, Schema
from cyp_model.schema.kinds import Encoding
from cyp_trainer.evaluation.bootstrap import Estimate
from cyp_trainer.evaluation.judge import Judge, JudgedScores
from cyp_trainer.slot_columns import column_values

MOST_VALUES = 12  # The rarer categories of a column make one slice.
MOST_POSITIONS = 32
LEAST_SHARE = 0.002  # of the rows, for a category to have its own slice
NUMBER_RANGES = 5
LEAST_MISS = 0.1  # A slice whose clicks are predicted closer than this is not weak, however sure that is.
LEAST_CLICKS = 10  # With fewer, resampling understates the noise.
_SAMPLE = 20_000  # values, from which a number's ranges are found


class Slicing(NamedTuple):
    column: str
    part: np.ndarray  # a place in `names` for each list, or for each slot
    names: list[str]
    by_slot: bool


@dataclass(frozen=True, eq=False)
class Slice:
    """The estimates are sums over the slice's shown ads."""

    column: str
    name: str
    shown: Estimate
    clicks: Estimate
    predicted: Estimate
    loss: Estimate
    reference_loss: Estimate

    @property
    def label(self) -> str:
        return f"{self.column}: {self.name}"

    @property
    def gain(self) -> Estimate:
        return (self.reference_loss - self.loss).as_share_of(self.reference_loss)

    @property
    def calibration(self) -> Estimate:
        return self.predicted / self.clicks

    def to_json(self) -> dict[str, Any]:
        return {
            "ads_shown": round(self.shown.value),
            "log_loss": (self.loss / self.shown).to_json(),
            "log_loss_gain": self.gain.to_json(),
            "calibration": self.calibration.to_json(),
        }


class Weakness(NamedTuple):
    part: Slice
    fault: str  # such as "the model predicts 20% too many clicks"
    nats: float  # what the fault costs over the whole log


def slicings(lists: Lists, ads: Mapping[str, Ad], schema: Schema, by_slot: bool) -> Iterator[Slicing]:
    """By position, depth and each column but the default ones of ads. Without `by_slot`, of whole lists."""
    if by_slot:
        yield Slicing("position", *_of_counts(lists.position + 1), by_slot=True)
    yield Slicing("depth", *_of_counts(lists.page_depth), by_slot=False)
    for column in (*DEFAULT_SCHEMA.at("request"), *schema.added):
        of_slots = column.level != "request"
        if column.encoding == Encoding.WORDS or (of_slots and not by_slot):
            continue
        feature = column_values(lists, ads, column)
        part, names = _of_numbers(feature.values) if feature.labels is None else _of_categories(feature)
        yield Slicing(column.name, part, names, of_slots)


def _of_counts(counts: np.ndarray) -> tuple[np.ndarray, list[str]]:
    if np.count_nonzero(np.bincount(counts)) > MOST_POSITIONS:
        return _of_numbers(counts.astype(float))
    distinct = np.flatnonzero(np.bincount(counts))
    place = np.zeros(distinct[-1] + 1, int)
    place[distinct] = np.arange(len(distinct))
    return place[counts], list(map(str, distinct))


def _of_numbers(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Ranges with about as many values each, and a last slice for the missing ones."""
    sample = values[np.random.default_rng(0).integers(len(values), size=_SAMPLE)]
    sample = sample[~np.isnan(sample)]
    starts = np.unique(sample)
    is_exact = len(starts) <= NUMBER_RANGES and (np.isin(values, starts) | np.isnan(values)).all()
    if len(starts) > NUMBER_RANGES:
        starts = np.unique(np.quantile(sample, np.arange(NUMBER_RANGES) / NUMBER_RANGES, method="lower"))
    edges = starts[1:]
    part = np.zeros(len(values), np.int8)
    for edge in edges:
        part += values >= edge
    part[np.isnan(values)] = len(edges) + 1

    spelt = [f"{start:.6g}" for start in starts]
    if len(edges) == 0:
        names = ["given"]
    elif is_exact:
        names = spelt
    else:
        between = [f"{low} to {high}" for low, high in pairwise(spelt[1:])]
        names = [f"under {spelt[1]}", *between, f"{spelt[-1]} or more"]
    return part, [*names, "(missing)"]


def _of_categories(feature: FeatureColumn) -> tuple[np.ndarray, list[str]]:
    """The commonest values, and a last slice for all others."""
    labels = feature.labels or []
    counts = np.bincount(feature.values)
    common = np.argsort(-counts, kind="stable")[:MOST_VALUES]
    common = common[counts[common] >= LEAST_SHARE * len(feature.values)]
    place = np.full(len(counts), len(common))
    place[common] = np.arange(len(common))
    names = [labels[code].replace("\n", ", ") or "(missing)" for code in common]
    return place[feature.values], [*names, "(others)"]


class Slicer:
    """Sums a model's outcomes, beside the reference's loss, over the parts of any slicing."""

    def __init__(self, judge: Judge, model: JudgedScores, reference: JudgedScores) -> None:
        slots = model.slots
        sums = [
            slots.impressions,
            slots.clicks,
            slots.rates * slots.impressions,
            model.losses,
            reference.losses,
        ]
        self._judge = judge
        self._of_slots = np.column_stack(sums)
        self._of_lists = _summed(self._of_slots, judge.row_of_slot, len(judge.log))

    def slices(self, slicing: Slicing) -> list[Slice]:
        """Those that have any shown ad. There are none if one would hold the whole log."""
        judge = self._judge
        buckets = judge.by_unit.buckets
        values = self._of_slots if slicing.by_slot else self._of_lists
        bucket = judge.bucket_of_slot if slicing.by_slot else judge.bucket_of_row
        cell = slicing.part.astype(np.intp) * buckets + bucket
        tables = _summed(values, cell, len(slicing.names) * buckets).reshape(len(slicing.names), buckets, -1)
        found = []
        for name, table in zip(slicing.names, tables, strict=True):
            units = np.flatnonzero(table[:, 0])
            if not len(units):
                continue
            resampled = (judge.by_unit.weights @ table).T
            sums = [judge.by_unit.estimate(units, row) for row in resampled]
            found.append(Slice(slicing.column, name, *sums))
        return found if len(found) > 1 else []


def _summed(values: np.ndarray, cell: np.ndarray, cells: int) -> np.ndarray:
    """Adds the rows of `values` up by cell, in one pass for all its columns."""
    membership = (np.ones(len(cell)), cell, np.arange(len(cell) + 1, dtype=cell.dtype))
    return sparse.csc_array(membership, (cells, len(cell))) @ values


def weaknesses(slices: list[Slice], level: float, reference: str) -> list[Weakness]:
    """The costliest first. `level` is the whole log's predicted over observed clicks.

    Among many slices some look bad by luck, so the bar is set for one false alarm in twenty logs.
    """
    bar = -NormalDist().inv_cdf(0.05 / (3 * max(len(slices), 1)))  # too many, too few, or a higher loss
    found = []
    for part in slices:
        faults = [_miscalibration(part, level, bar), _defeat(part, reference, bar)]
        found += sorted(filter(None, faults), key=lambda fault: fault.nats)[-1:]
    return sorted(found, key=lambda fault: -fault.nats)


def _miscalibration(part: Slice, level: float, bar: float) -> Weakness | None:
    """A miss that the whole log shares is not the slice's."""
    clicks = part.clicks.value
    predicted = part.predicted.value
    excess = predicted - clicks
    own_excess = predicted / level - clicks
    noise = np.fmax((part.predicted - part.clicks).draws.std(), max(predicted, clicks) ** 0.5)
    is_clear = min(abs(excess), abs(own_excess)) > max(bar * noise, LEAST_MISS * clicks)
    if not (is_clear and excess * own_excess > 0):
        return None
    miss = too_many_or_few(predicted / clicks) if clicks else f"{predicted:,.0f} clicks where there were none"
    return Weakness(part, f"the model predicts {miss}", kl_div(clicks, predicted))


def _defeat(part: Slice, reference: str, bar: float) -> Weakness | None:
    excess = part.loss - part.reference_loss
    if part.clicks.value >= LEAST_CLICKS and excess.value > bar * excess.draws.std() + 1e-6:
        return Weakness(
            part, f"the log loss is {-part.gain.value:.1%} above that of {reference}", excess.value
        )
    return None


def too_many_or_few(calibration: float) -> str:
    return f"{abs(calibration - 1):.0%} too {'many' if calibration > 1 else 'few'} clicks"
