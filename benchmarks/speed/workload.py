"""A simulated market, the models fitted to it, and its requests. Each is made once and kept."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.bench import ROOT, Bench, say
from benchmarks.speed.processes import Cost, cyp, run
from benchmarks.speed.traffic import Traffic
from cyp_model.format.model import Model
from cyp_model.stores import open_store
from cyp_trainer.simulator import Market


def _fingerprint(*folders: str) -> str:
    sources = sorted(path for folder in folders for path in (ROOT / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


class Workload:
    def __init__(self, bench: Bench, times: int = 1) -> None:
        self._bench, self.queries = bench, bench.size.queries * times
        self.folder = bench.work / f"market-{self.queries}-{_fingerprint('trainer/cyp_trainer/simulator')}"
        self.log, self.ads = self.folder / "train.csv", self.folder / "ads.csv"
        if not self.folder.exists():
            say(f"simulating {self.queries:,} queries")
            self._keep(self.folder, lambda path: cyp("simulate", path, "--queries", self.queries))

    @cached_property
    def traffic(self) -> Traffic:
        return Traffic(Market(self.queries))

    def train(self, store: Path) -> Cost:
        return cyp("train", self.log, "--ads", self.ads, "--store", store)

    @cached_property
    def store(self) -> Path:
        """A folder store with a model that today's source fitted."""
        store, source = self.folder / "store", _fingerprint("model", "trainer")
        stamp = store / "source.txt"
        if not (stamp.exists() and (self._bench.keep_models or stamp.read_text() == source)):
            say(f"training on {self.queries:,} queries")
            shutil.rmtree(store, ignore_errors=True)
            compile_trainer()
            (store / "cost.json").write_text(json.dumps(self.train(store)))
            stamp.write_text(source)
        return store

    @property
    def model(self) -> Model:
        return open_store(str(self.store), "default").load()

    @property
    def training_cost(self) -> Cost:
        return Cost(*json.loads((self.store / "cost.json").read_text()))

    @cached_property
    def trees(self) -> Path:
        """The LightGBM peer's model."""
        path = self.folder / f"trees-{_fingerprint('benchmarks/speed/peers')}.pickle"
        fit = (self._bench.libraries_python, "-m", "benchmarks.speed.peers.fit", self.log, self.ads)
        return self._keep(path, lambda draft: run(*fit, draft))

    def lines(self, name: str, make: Callable[[], Iterable[bytes]]) -> Path:
        """A file of these lines, which are made only if it is missing."""
        return self._keep(self.folder / name, lambda path: path.write_bytes(b"\n".join(make()) + b"\n"))

    def bodies(self, lists: int) -> Path:
        return self.lines(f"rank-{lists}.jsonl", lambda: self.traffic.bodies(self._bench.size.bodies, lists))

    def _keep(self, path: Path, make: Callable[[Path], object]) -> Path:
        if not path.exists():
            with TemporaryDirectory(dir=self._bench.work) as drafts:
                make(Path(drafts, path.name))
                Path(drafts, path.name).rename(path)
        return path


def compile_trainer() -> None:
    """Fills Numba's cache, so that no timed fit compiles."""
    with TemporaryDirectory() as folder:
        cyp("simulate", folder, "--queries", 300)
        cyp("train", f"{folder}/train.csv", "--ads", f"{folder}/ads.csv", "--store", f"{folder}/store")
