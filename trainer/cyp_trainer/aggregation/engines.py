"""An engine decides where the work runs. The SQL is the same for all."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import reduce
from operator import xor
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from cyp_model.errors import CypError
from cyp_trainer import s3
from cyp_trainer.aggregation import overlaps
from cyp_trainer.aggregation.drafting import Drafter
from cyp_trainer.aggregation.list_columns import COUNTS, columns_of, with_prefixes
from cyp_trainer.aggregation.state import FolderState
from cyp_trainer.aggregation.sums import summed
from cyp_trainer.reading import bad_rows
from cyp_trainer.reading.columns import log_layout
from cyp_trainer.reading.grouping import impressions
from cyp_trainer.reading.grouping.requests import Grouping
from cyp_trainer.reading.grouping.slots import MAX_PLACES
from cyp_trainer.reading.inputs.compression import open_bytes
from cyp_trainer.reading.inputs.files import find_files, supplied_columns, without_copies
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.parsing import rows
from cyp_trainer.reading.parsing.overlaps import count_once
from cyp_trainer.reading.parsing.rows import Survey
from cyp_trainer.reading.workspace import Workspace, number_files, window

Result = TypeVar("Result")


class Source(NamedTuple):
    id: int  # the same for files that are sure to give the same rows
    name: str


class Engine(Protocol):
    def survey(self, work: Workspace, names: list[str], out: Path) -> Survey:
        """Parses the files. The other methods come after this one."""

    def sources(self, work: Workspace) -> dict[int, Source]:
        """The files, by their numbers."""

    def settle_overlaps(self, work: Workspace, survey: Survey) -> None:
        """For a log with rows without an id: counts those of two files once, or raises CypError."""

    def sum_lists(self, work: Workspace, survey: Survey) -> str:
        """Returns SQL for the sums in `work`, and reports the bad rows."""

    def draft(self, work: Workspace, survey: Survey, drafter: Drafter) -> FolderState:
        """Runs `drafter` on all the rows, and reports the bad ones."""

    def map(
        self, work: Workspace, step: Callable[[Workspace, Any], Result], items: Iterable[Any]
    ) -> list[Result]:
        """Runs a step that works on the output folder's files, once for each item."""


def find_inputs(names: list[str], out: Path, scratch: Path) -> list[Path]:
    """The output may sit inside a folder of logs, but is never read back as one."""

    def place(path: Path) -> Path:
        return Path(s3.name_of(path)).resolve()

    inputs = [file for file in find_files(names, scratch) if not place(file).is_relative_to(place(out))]
    if not inputs or any(place(Path(name)) == place(out) for name in names):
        raise CypError(f"{s3.name_of(out)} is both a log and the output. Give --out another name.")
    return inputs


def identify(path: Path, name: str, options: ReadOptions) -> Source:
    """A file's rows depend on its bytes, on the key=value folders above it, and on how it is read."""
    with open_bytes(path) as stream:
        digest = hashlib.file_digest(stream, "sha256")
    supplied = supplied_columns(Path(name), log_layout(options))
    reading: list[Any] = [
        dict(options.columns),
        options.since,
        options.until,
        options.date_order,
        options.encoding,
        sorted(options.logged_features),
        options.conversions,
    ]
    digest.update(json.dumps([supplied, reading], sort_keys=True).encode())
    return Source(int.from_bytes(digest.digest()[:8], signed=True), name)


def sum_rows(work: Workspace, survey: Survey) -> tuple[str, str | None]:
    """SQL for the sums of the parsed rows, and for the bad rows if there are any."""
    faulty = impressions.gather(work, survey, Grouping(window(work.options)))
    lists = with_prefixes(work, "impressions", work.options.logged_features)
    is_summed = {*work.setting, "ads", *COUNTS}.issuperset(columns_of(work, lists))
    return f"FROM {lists}" if is_summed else summed(work, lists, greatest_depth(survey)), faulty


def greatest_depth(survey: Survey) -> int:
    return max(survey.deepest["per_list"], min(survey.last_position, MAX_PLACES))


@dataclass
class LocalEngine:
    _sources: dict[int, Source] = field(default_factory=dict)

    def survey(self, work: Workspace, names: list[str], out: Path) -> Survey:
        work.files = number_files(without_copies(find_inputs(names, out, work.scratch), work.options))
        self._identify(work)  # If a file grows from here on, the next run must not take it for read.
        return rows.open_log(work)

    def sources(self, work: Workspace) -> dict[int, Source]:
        self._identify(work)  # A pipe has been copied to a file by now.
        if work.options.clicks is None and work.options.conversion_events is None:
            return self._sources
        # With other clicks, a file that was read before gives other rows.
        joined = {identify(file.path, file.name, work.options).id for file in work.joined_files}
        mark = reduce(xor, joined, 0)
        return {number: source._replace(id=source.id ^ mark) for number, source in self._sources.items()}

    def _identify(self, work: Workspace) -> None:
        for number, file in work.files.items():
            if number not in self._sources and file.path.is_file():
                self._sources[number] = identify(
                    file.path, s3.name_of(Path(file.name).absolute()), work.options
                )

    def settle_overlaps(self, work: Workspace, survey: Survey) -> None:
        count_once(work, survey)
        names = {number: file.name for number, file in work.files.items()}
        if len(names) > 1:
            overlaps.refuse_overlapping_files(work, overlaps.FINGERPRINTS, names)

    def sum_lists(self, work: Workspace, survey: Survey) -> str:
        sums, faulty = sum_rows(work, survey)
        bad_rows.report(work, faulty)
        return sums

    def draft(self, work: Workspace, survey: Survey, drafter: Drafter) -> FolderState:
        drafted, faulty = drafter(work, survey)
        bad_rows.report(work, faulty)
        return drafted

    def map(
        self, work: Workspace, step: Callable[[Workspace, Any], Result], items: Iterable[Any]
    ) -> list[Result]:
        return [step(work, item) for item in items]
