import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.trainer.aggregation.logs import in_days, one_day, run
from tests.trainer.reading.files import reference, write


def test_runs_at_once_take_turns(tmp_path):
    shards = [one_day(30, seed=seed) for seed in range(3)]
    logs = [write(tmp_path / f"{number}.csv", shard) for number, shard in enumerate(shards)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda log: run(tmp_path / "out", log), [*logs, logs[0]]))
    assert in_days(tmp_path / "out") == reference(itertools.chain(*shards))


def test_a_run_that_is_killed_at_any_step_happens_whole_or_not_at_all(tmp_path, monkeypatch):
    out = tmp_path / "out"
    old = one_day(20)
    new = one_day(20, seed=1) + one_day(20, day=1, seed=2)
    other = one_day(5, day=5, seed=3)
    run(out, write(tmp_path / "old.csv", old))
    killed = []

    def copying_first(change):
        """What the folder holds just before each change is what a kill at that moment would leave."""

        def changed(path, *arguments, **options):
            if path.is_relative_to(out) and (killed or path.name == "unfinished.json"):
                killed.append(shutil.copytree(out, tmp_path / f"killed-{len(killed)}"))
            return change(path, *arguments, **options)

        return changed

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink"):
            patch.setattr(Path, name, copying_first(getattr(Path, name)))
        run(out, write(tmp_path / "new.csv", new), replace=["2024-01-01"])

    log = write(tmp_path / "other.csv", other)
    assert len(killed) > 10
    for number in (0, 1, 7, len(killed) - 1):
        run(killed[number], log)
        assert in_days(killed[number]) == reference((new if number else old) + other)


@pytest.mark.parametrize("deleted", ["2024-01-01.parquet", "_state/2024-01-01.*"])
def test_deleting_a_day_drops_it_and_deleting_its_state_does_not(tmp_path, deleted):
    out = tmp_path / "out"
    first = one_day(20)
    second = one_day(20, day=1, seed=1)
    run(out, write(tmp_path / "log.csv", first + second))
    for path in out.glob(deleted):
        path.unlink()
    late = one_day(3, seed=2)
    run(out, write(tmp_path / "late.csv", late), add=True)
    kept = first if deleted.startswith("_state") else []
    assert in_days(out) == reference(kept + late + second)


def test_a_day_that_has_lost_some_of_its_state_keeps_its_sums(tmp_path):
    out = tmp_path / "out"
    shards = [one_day(20, seed=seed) for seed in range(3)]
    run(out, write(tmp_path / "0.csv", shards[0]))
    oldest = list(out.glob("_state/*.parquet"))
    run(out, write(tmp_path / "1.csv", shards[1]))
    for path in oldest:
        path.unlink()
    run(out, write(tmp_path / "2.csv", shards[2]), add=True)
    assert in_days(out) == reference(itertools.chain(*shards))
