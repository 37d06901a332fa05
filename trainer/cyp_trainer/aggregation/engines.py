"""An engine decides where the SQL of `cyp_trainer.reading` runs. The SQL is the same for all."""

from pathlib import Path
from typing import Protocol

from cyp_model.errors import CypError
from cyp_trainer.reading import faults, impressions, rows
from cyp_trainer.reading.paths import find_files
from cyp_trainer.reading.requests import Grouping
from cyp_trainer.reading.rows import Survey
from cyp_trainer.reading.workspace import Workspace, number_files


class Engine(Protocol):
    def survey(self, work: Workspace, names: list[str], out: Path) -> Survey: ...

    def gather(self, work: Workspace, survey: Survey, grouping: Grouping) -> None:
        """Makes the view `impressions`, and settles the bad rows. `work` has the table `known`."""


def find_inputs(names: list[str], out: Path) -> list[Path]:
    """The output may sit inside a folder of logs, but is never read back as one."""
    files = find_files(names)
    inputs = [file for file in files if not file.resolve().is_relative_to(out.resolve())]
    if not inputs or any(Path(name).resolve() == out.resolve() for name in names):
        raise CypError(f"{out} is both a log and the output. Give --out another name.")
    return inputs


class LocalEngine:
    def survey(self, work: Workspace, names: list[str], out: Path) -> Survey:
        work.files = number_files(find_inputs(names, out))
        return rows.open_log(work)

    def gather(self, work: Workspace, survey: Survey, grouping: Grouping) -> None:
        if bad_rows := impressions.gather(work, survey, grouping):
            faults.report(work, bad_rows)
