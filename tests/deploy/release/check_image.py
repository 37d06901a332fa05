"""The Dockerfile's own steps, and then Compose's commands in the result: non-root, on a read-only root."""

import shutil
import subprocess

import pytest

from tests.deploy.files import read_yaml
from tests.deploy.release.dockerfile import Image
from tests.deploy.release.serving import serving
from tests.processes.basics import free_port
from tests.processes.redis_server import RedisServer


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    root = tmp_path_factory.mktemp("image") / "root"
    yield Image(root)
    shutil.rmtree(root)


@pytest.fixture
def volumes(image, tmp_path):
    folders = {inside: tmp_path / inside.rpartition("/")[2] for inside in ("/tmp", "/data", "/var/cache/cyp")}
    for folder in folders.values():
        folder.mkdir()
        shutil.chown(folder, *map(int, image.user.split(":")))
    return folders


def run(command):
    return subprocess.run(command, capture_output=True, text=True)


def kernels(folder):
    return {path.name for path in folder.rglob("*.kernel")}


def test_it_is_not_root_and_cannot_write(image):
    assert run(image.container(entrypoint=["id", "-u"])).stdout == "10001\n"
    assert "Read-only file system" in run(image.container(entrypoint=["touch", "/var/cache/cyp/x"])).stderr


def test_it_serves_with_nowhere_to_write(image, volumes):
    store = {"CYP_STORE": "/data/store"}
    for command in (
        ["simulate", "/data", "--queries", "100"],
        ["train", "/data/train.csv", "--ads", "/data/ads.csv"],
    ):
        subprocess.run(image.container(command, store, volumes), check=True)
    only_data = {"/data": volumes["/data"]}
    port = free_port()
    with serving(image.container(None, store | {"CYP_HOST": "127.0.0.1", "CYP_PORT": port}, only_data), port):
        pass


def test_it_trains_and_serves_without_compiling(image, volumes):
    port = free_port()
    train = [
        word.replace("${LOG:-train.csv}", "train.csv")
        for word in read_yaml("compose.yaml")["services"]["trainer"]["command"]
    ]
    train = [word.replace("${ADS:-ads.csv}", "ads.csv") for word in train]
    with RedisServer() as redis:
        settings = {
            "CYP_STORE": redis.url,
            "CYP_CACHE_DIR": "/var/cache/cyp",
            "CYP_HOST": "127.0.0.1",
            "CYP_PORT": port,
        }
        for command in (
            ["simulate", "/data"],
            train,
            [*train, "--seed", "1", "--force"],
            ["models", "rollback"],
        ):
            subprocess.run(image.container(command, settings, volumes), check=True)
        health = image.container(None, settings, volumes, image.settings["HEALTHCHECK"])
        assert run(health).returncode == 1
        with serving(image.container(None, settings | {"CYP_WORKERS": 2}, volumes), port) as http:
            assert run(health).returncode == 0
            version = http.get("/v1/model").json()["model_version"]

    with serving(image.container(None, settings, volumes), port) as http:  # Redis is gone.
        assert http.get("/v1/model").json()["model_version"] == version

    assert kernels(image.root / "opt/cyp")
    assert not kernels(volumes["/tmp"])  # Where a kernel that it had to compile would be.
