"""What the parts share: the sizes, the work folder, and the peers' environments."""

import subprocess
import sys
import sysconfig
import time
import venv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
_STARTED = time.monotonic()


class Size(NamedTuple):
    queries: int
    bodies: int
    seconds: int  # of one run under load
    rounds: int


FULL = Size(queries=49_500, bodies=2_000, seconds=2, rounds=3)
QUICK = Size(queries=1_000, bodies=100, seconds=1, rounds=1)


def say(text: str) -> None:
    print(f"[{time.monotonic() - _STARTED:4.0f} s] {text}", file=sys.stderr)


@dataclass
class Bench:
    work: Path
    size: Size
    pipeline: Path | None
    keep_models: bool

    def __post_init__(self) -> None:
        self.work.mkdir(parents=True, exist_ok=True)
        self.log = self.work / "servers.log"
        self.log.write_text("")

    @cached_property
    def libraries_python(self) -> Path:
        return self._install("libraries")

    @cached_property
    def trees_python(self) -> Path:
        return self._install("trees")

    def _install(self, name: str) -> Path:
        """An environment with the pinned peers, which falls back on the project's for other imports."""
        folder = self.work / name
        pins = Path(__file__).parent / f"peers/{name}.txt"
        python = folder / "bin/python"
        installed = folder / "installed.txt"
        if not installed.exists() or installed.read_text() != pins.read_text():
            say(f"installing {pins.name}")
            venv.create(folder, clear=True, symlinks=True, with_pip=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-deps", "-r", pins], check=True)
            installed.write_text(pins.read_text())
        packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
        ours = sysconfig.get_path("purelib")
        (packages / "project.pth").write_text(f"{ROOT}\nimport site; site.addsitedir({ours!r})\n")
        return python
