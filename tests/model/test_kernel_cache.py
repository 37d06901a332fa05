"""A tiny package of kernels, run in processes of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grimp
import pytest

from cyp_model import kernel_cache

ROOT = Path(__file__).parents[2]
FILES = {
    "cyp_rates/__init__.py": "",
    "cyp_rates/limits.py": "BASE = 1",
    "tiny/__init__.py": "",
    "tiny/elsewhere.py": "",
    "tiny/constants.py": "from cyp_rates.limits import (  # The base.\n    BASE as B,\n)\nSTEP = B * 10",
    "tiny/inner.py": """
from cyp_model.jit import leaf
from . import constants

@leaf
def step(x):
    return x + constants.STEP
""",
    "tiny/outer.py": """
from cyp_model.jit import kernel
from tiny.inner import step

@kernel
def total(x):
    return step(x) * 2

@kernel
def price(item):
    return item.price

@kernel
def prices(first, second):
    return price(first), price(second)
""",
}
# A fork for each run saves importing Numba, which takes longer than all the rest.
LAUNCHER = """
import os, sys, time
sys.modules["scipy"] = None
import numba
numba.njit(lambda: 0)()
for line in sys.stdin:
    if os.fork() == 0:
        try:
            exec(eval(line))
        except BaseException as error:
            print(repr(error), flush=True)
        os._exit(0)
    if os.wait()[1]:
        print("aborted", flush=True)
"""
RUN = """
import json, os, resource, sys, tiny.elsewhere
from pathlib import Path
from tiny.outer import price, total
{before}
result = {call}
print(json.dumps([result, bool(total.stats.cache_misses or price.stats.cache_misses)]), flush=True)
"""
COMPILED = True
LOADED = False


@pytest.fixture(scope="module")
def launcher():
    command = [sys.executable, "-B", "-c", LAUNCHER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


class Project:
    def __init__(self, root, launcher):
        self.root = root
        self.launcher = launcher
        self.cache = root / "tiny/__pycache__/cyp-kernels"
        self.home = root / "home"
        for name, text in FILES.items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(text)

    def edit(self, name, old, new):
        path = self.root / name
        path.write_text(path.read_text().replace(old, new))

    def run(self, call="total(1)", before="", cache_dir="", path=None):
        """The call's result, and whether anything was compiled."""
        script = f"""
sys.path.insert(0, {str(path or self.root)!r})
os.environ["HOME"] = os.environ["XDG_CACHE_HOME"] = {str(self.home)!r}
os.environ["NUMBA_CACHE_DIR"] = {str(cache_dir)!r}
numba.core.config.reload_config()
{RUN.format(before=before, call=call)}"""
        print(repr(script), file=self.launcher.stdin, flush=True)
        answer = self.launcher.stdout.readline()
        assert answer.startswith("["), answer
        return tuple(json.loads(answer))


@pytest.fixture
def project(tmp_path, launcher):
    return Project(tmp_path, launcher)


def test_only_an_edit_to_what_a_kernel_imports_recompiles_it(project):
    assert project.run() == (22, COMPILED)
    project.edit("tiny/elsewhere.py", "", "UNUSED = 1")
    project.edit("tiny/inner.py", "", "")
    assert project.run() == (22, LOADED)
    project.edit("tiny/inner.py", "x +", "x -")
    assert project.run() == (-18, COMPILED)
    project.edit("cyp_rates/limits.py", "1", "2")
    assert project.run() == (-38, COMPILED)
    project.edit("cyp_rates/limits.py", "2", "1")
    assert project.run() == (-18, LOADED)


def test_an_upgrade_under_a_running_process_does_not_mix_the_releases(project):
    (project.root / "tiny/late.py").write_text(FILES["tiny/outer.py"])
    (project.root / "tiny/outer.py").write_text("from cyp_rates.limits import BASE\nimport cyp_model.jit")
    upgrade = f"""
import time; time.sleep(0.05)
open({str(project.root / "cyp_rates/limits.py")!r}, "w").write("BASE = 2")
from tiny.late import price, total
"""
    project.edit("tiny/outer.py", "import cyp_model.jit", "import cyp_model.jit\nprice = total = None")
    assert project.run(before=upgrade) == (22, COMPILED)
    assert project.run(before="from tiny.late import price, total") == (42, COMPILED)


def test_a_named_tuple_whose_fields_change_places_is_another_signature(project):
    for fields, expected in [("price, cost", 1), ("cost, price", 2)]:
        definition = f"import collections\nItem = collections.namedtuple('Item', '{fields}')"
        (project.root / "tiny/elsewhere.py").write_text(definition)
        assert project.run("price(tiny.elsewhere.Item(1, 2))") == (expected, COMPILED)
    assert project.run("price(tiny.elsewhere.Item(1, 2))") == (2, LOADED)


def test_signatures_that_different_processes_compiled_keep_their_own_code(project):
    record = "import numpy\nrecord = lambda *names: numpy.rec.array([(1, 2)], names=names)[0]"
    first = "record('price', 'cost')"
    second = "record('cost', 'price')"
    assert project.run(f"price({first})", record) == (1, COMPILED)
    assert project.run(f"price({second})", record) == (2, COMPILED)
    assert project.run(f"price({first}), price({second})", record) == ([1, 2], LOADED)
    assert project.run(f"tiny.outer.prices({first}, {second})", record) == ([1, 2], LOADED)


def test_python_can_call_a_kernel_that_another_has_called_and_the_other_way_round(project):
    assert project.run("total(1), tiny.inner.step(1), tiny.inner.step(1.5), total(1.5)")[0] == [
        22,
        11,
        11.5,
        23,
    ]


def flip_machine_code(content):
    start = content.index(b"\x7fELF") if sys.platform == "linux" else len(content) // 4
    flipped = bytes(byte ^ 0xFF for byte in content[start + 16 : start + 64])
    return content[: start + 16] + flipped + content[start + 64 :]


def test_a_damaged_file_is_a_miss_and_is_replaced(project):
    project.run()
    for damage in (lambda content: b"", lambda content: content[:-100], bytes.swapcase, flip_machine_code):
        for path in project.cache.iterdir():
            path.write_bytes(damage(path.read_bytes()))
        assert project.run() == (22, COMPILED)
        assert project.run() == (22, LOADED)


def test_it_runs_with_nowhere_to_write(project):
    project.cache.parent.touch()
    project.home.touch()
    assert project.run(cache_dir=project.home) == (22, COMPILED)
    project.home.unlink()
    assert project.run() == (22, COMPILED)
    assert project.run() == (22, LOADED)


def test_a_write_that_fails_halfway_leaves_nothing(project):
    assert project.run(before="resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))") == (22, COMPILED)
    assert not list(project.root.glob("**/cyp-kernels/*"))


def test_a_read_only_cache_is_used_wherever_it_is_moved(project, tmp_path_factory):
    project.run(cache_dir=project.root / "built")
    moved = Project(tmp_path_factory.mktemp("moved"), project.launcher)
    shutil.copytree(project.root / "built", moved.cache.parent)
    for path in [moved.cache, *moved.cache.iterdir()]:
        path.chmod(0o555)
    # Root may write anywhere. Another user reaches the folder through a descriptor, as its parents are shut.
    as_a_user = f"""
total._cache._sources = {{}}
os.chdir({str(moved.cache)!r})
total._cache._folders = [Path()]
if os.getuid() == 0: os.setuid(65534)
assert not os.access(".", os.W_OK)
"""
    assert moved.run() == (22, LOADED)
    assert moved.run(before=as_a_user) == (22, LOADED)


def test_kernels_run_from_a_zip_file(project, tmp_path_factory):
    archive = shutil.make_archive(tmp_path_factory.mktemp("zip") / "tiny", "zip", project.root)
    assert project.run(path=archive) == (22, COMPILED)


def test_stale_files_are_removed(project):
    project.cache.mkdir(parents=True)
    abandoned = project.cache / "renamed-0.0.kernel"
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    for base in range(1, kernel_cache.KEPT_REVISIONS + 3):
        (project.root / "cyp_rates/limits.py").write_text(f"BASE = {base}")
        project.run()
    assert not abandoned.exists()
    assert len(list(project.cache.iterdir())) == kernel_cache.KEPT_REVISIONS
    assert project.run()[1] == LOADED


def test_processes_fill_one_cache_at_once(project):
    script = "import sys; sys.modules['scipy'] = None; from tiny.outer import total; print(total(1))"
    environment = os.environ | {"NUMBA_CACHE_DIR": ""}

    def run(_):
        return subprocess.check_output([sys.executable, "-c", script], cwd=project.root, env=environment)

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(run, range(3))) == {b"22\n"}
    assert len(list(project.cache.iterdir())) == 1
    assert project.run() == (22, LOADED)


def test_it_finds_every_import_in_the_project_that_a_parser_finds():
    graph = grimp.build_graph("cyp_model", "cyp_trainer", cache_dir=None)
    files = kernel_cache._files_of_package("cyp_model") | kernel_cache._files_of_package("cyp_trainer")
    for module in graph.modules:
        package = module if files[module].stem == "__init__" else module.rpartition(".")[0]
        expected = {files[name] for name in graph.find_upstream_modules(module)}
        assert expected <= set(kernel_cache.source_files(files[module], package))


def test_no_kernel_goes_round_the_cache():
    direct_use = re.compile(r"import .*\b(n?jit|(gu)?vectorize|cfunc)\b|numba\.n?jit|cache=True")
    sources = [path for path in ROOT.glob("*/cyp_*/**/*.py") if direct_use.search(path.read_text())]
    assert direct_use.search("from numba import njit")
    assert sources == []
