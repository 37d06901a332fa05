"""Two simulated logs, the models fitted to them, and their requests. Each is made once and kept."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from benchmarks.speed.bench import ROOT, Bench, say
from benchmarks.speed.processes import Cost, cyp, run
from benchmarks.speed.traffic import NUMBERS, MarketplaceTraffic, MarketTraffic
from cyp_model.format.model import Model
from cyp_model.stores import open_store
from cyp_trainer.simulator import Market, Marketplace

_REQUESTS_A_QUERY = 3  # in the marketplace's log


def _fingerprint(*patterns: str) -> str:
    sources = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


class Workload:
    """A summed log of the paper's size, with no own columns."""

    shape = "lists"
    ads_file = "ads.csv"
    simulate_options: tuple = ()
    train_options: tuple = ()

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self.queries = bench.size.queries
        simulator = _fingerprint("trainer/cyp_trainer/simulator/*.py")
        self.folder = bench.work / f"{self.shape}-{self.queries}-{simulator}"
        self.log = self.folder / "train.csv"
        self.ads = self.folder / self.ads_file
        self._keep(self.folder, lambda path: self._simulate(path, self.queries))

    @cached_property
    def traffic(self) -> Any:
        return MarketTraffic(Market(self.queries))

    def train(self, store: Path, *options: str) -> Cost:
        _compile_trainer()
        return cyp("train", self.log, "--ads", self.ads, "--store", store, *self.train_options, *options)

    def store(self, *options: str) -> Path:
        """A folder store with a model that today's source fitted, with these further options."""
        store = self.folder / "".join(["store", *options])
        source = _fingerprint("model/**/*.py", "trainer/**/*.py")
        stamp = store / "source.txt"
        if not (stamp.exists() and (self._bench.keep_models or stamp.read_text() == source)):
            say(f"training {self.shape}/{store.name}")
            shutil.rmtree(store, ignore_errors=True)
            (store / "cost.json").write_text(json.dumps(self.train(store, *options)))
            stamp.write_text(source)
        return store

    @property
    def model(self) -> Model:
        return open_store(self.store()).load()

    @property
    def training_cost(self) -> Cost:
        return Cost(*json.loads((self.store() / "cost.json").read_text()))

    @cached_property
    def trees(self) -> Path:
        """The peer's folder."""
        source = _fingerprint("benchmarks/speed/peers/fit.py", "benchmarks/speed/peers/trees.*")
        fit = (self._bench.trees_python, "-m", "benchmarks.speed.peers.fit", self.log, self.ads)
        return self._keep(self.folder / f"trees-{source}", lambda draft: run(*fit, draft))

    def bodies(self, route: str, size: int, **options: Any) -> Path:
        """A request on each line. `size` counts its lists or its candidates."""
        asked = hashlib.sha256(repr(options).encode()).hexdigest()[:8]
        name = f"{route}-{size}-{asked}-{_fingerprint('benchmarks/speed/traffic.py')}.jsonl"
        return self.lines(
            name, lambda: getattr(self.traffic, route)(self._bench.size.bodies, size, **options)
        )

    def lines(self, name: str, make: Callable[[], Iterable[Any]]) -> Path:
        """A file of these values as lines of JSON. They are made only if it is missing."""
        encode = msgspec.json.Encoder().encode_lines
        return self._keep(self.folder / name, lambda path: path.write_bytes(encode(make())))

    def _simulate(self, folder: Path, queries: int) -> None:
        cyp("simulate", folder, "--shape", self.shape, "--queries", queries, *self.simulate_options)

    def _keep(self, path: Path, make: Callable[[Path], object]) -> Path:
        if not path.exists():
            say(f"making {path.name}")
            with TemporaryDirectory(dir=self._bench.work) as drafts:
                make(Path(drafts, path.name))
                Path(drafts, path.name).rename(path)
        return path


class MarketplaceWorkload(Workload):
    """A log of single requests, with three numbers for each shown ad. The ads file is the whole catalogue."""

    shape = "marketplace"
    ads_file = "all_ads.csv"
    simulate_options = ("--impressions", _REQUESTS_A_QUERY)
    train_options = ("--feature", ",".join(NUMBERS))

    @cached_property
    def traffic(self) -> Any:
        shop = Marketplace(self.queries, requests=_REQUESTS_A_QUERY * self.queries)
        return MarketplaceTraffic(shop, self._bench.size.bodies)


@cache
def _compile_trainer() -> None:
    """Fills the cache of kernels, so that no timed fit compiles."""
    with TemporaryDirectory() as folder:
        cyp("simulate", folder, "--queries", 300)
        cyp("train", f"{folder}/train.csv", "--ads", f"{folder}/ads.csv", "--store", f"{folder}/store")
