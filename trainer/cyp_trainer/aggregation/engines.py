"""An engine decides where the SQL of `cyp_trainer.reading` runs. The SQL is the same for all."""

from pathlib import Path
from typing import Protocol

from cyp_model.errors import CypError
from cyp_trainer.reading import bad_rows, impressions, rows
from cyp_trainer.reading.files import find_files, without_copies
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.requests import Grouping
from cyp_trainer.reading.rows import Survey
from cyp_trainer.reading.workspace import Workspace, number_files


class Engine(Protocol):
    def survey(self, work: Workspace, names: list[str], out: Path) -> Survey: ...

    def gather(self, work: Workspace, survey: Survey, grouping: Grouping) -> None:
        """Makes the view `impressions`, and settles the bad rows. `work` has the table `known`."""


def find_inputs(names: list[str], out: Path, options: ReadOptions) -> list[Path]:
    """The output may sit inside a folder of logs, but is never read back as one."""
    files = find_files(names)
    inputs = [file for file in files if not file.resolve().is_relative_to(out.resolve())]
    if not inputs or any(Path(name).resolve() == out.resolve() for name in names):
        raise CypError(f"{out} is both a log and the output. Give --out another name.")
    return without_copies(inputs, options)


class LocalEngine:
    def survey(self, work: Workspace, names: list[str], out: Path) -> Survey:
        work.files = number_files(find_inputs(names, out, work.options))
        return rows.open_log(work)

    def gather(self, work: Workspace, survey: Survey, grouping: Grouping) -> None:
        if faulty := impressions.gather(work, survey, grouping):
            bad_rows.report(work, faulty)
