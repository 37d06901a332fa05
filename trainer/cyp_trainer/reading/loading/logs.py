"""From a table with a row for each list to a ClickLog, with its features and conversions."""

from dataclasses import dataclass, replace

import pyarrow as pa

from cyp_trainer.clicklog import ClickLog
from cyp_trainer.reading.loading import arrays, features
from cyp_trainer.reading.loading.ad_history import AdHistory
from cyp_trainer.reading.names import SPARE_COLUMN
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.parsing.rows import Survey

PART = SPARE_COLUMN  # holds `ClickLog.part`


def to_log(table: pa.Table, survey: Survey, of_ads: features.CellsByName, options: ReadOptions) -> ClickLog:
    """`of_ads` has the ads file's columns, which bear on each feature's kind."""
    log = arrays.to_log(table)
    logged = features.cells_by_slot(table, options)
    lists = features.with_features(log.lists, log.impressions, logged, of_ads, survey, options)
    log = replace(log, lists=lists, part=table[PART].to_numpy() if PART in table.column_names else None)
    return log if options.conversions is None else arrays.with_conversions(log, table)


@dataclass(frozen=True)
class LogDecoder:
    """Gives sums by period, in an order that follows from their content."""

    survey: Survey
    of_ads: features.CellsByName
    history: AdHistory | None
    options: ReadOptions

    def __call__(self, table: pa.Table) -> ClickLog:
        log = arrays.sum_by_period(to_log(table, self.survey, self.of_ads, self.options))
        if self.history is None:
            return log
        return replace(log, lists=self.history.added_to(log.lists, log.lists.time))

    def like(self, sample: ClickLog) -> "LogDecoder":
        """For the rest of a log. It keeps the sample's kinds and levels, and repeats none of its notices."""
        options = self.options.for_columns(sample.lists.schema, ())
        return replace(self, of_ads={}, options=replace(options, warn=ignore))


def ignore(notice: str) -> None:
    pass
