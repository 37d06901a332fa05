"""Builds and runs the Dockerfile with no Docker engine: in a chroot, within a mount namespace. Needs root."""

import json
import os
import shlex
import shutil
import subprocess
from fnmatch import fnmatch

from tests.deploy.files import ROOT

BASE = "python:3.11-slim-bookworm"
_STAND_IN = ["--variant=minbase", "--include=python3,python3-venv,ca-certificates,netbase,tzdata", "bookworm"]
# What pip needs in order to reach the index as it does on this machine.
_NETWORK_FILES = ("/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs/ca-certificates.crt")
_NETWORK_VARIABLES = ("PIP_INDEX_URL", "PIP_CERT", "http_proxy", "https_proxy", "no_proxy")


def base_folder():
    """Debian 12 with its Python 3.11 and no compiler, in place of the base image."""
    base = ROOT / ".tools/base"
    draft = ROOT / ".tools/base.draft"
    if not base.exists():
        shutil.rmtree(draft, ignore_errors=True)
        subprocess.run(["debootstrap", *_STAND_IN, draft], check=True, stdout=subprocess.DEVNULL)
        draft.rename(base)
    return base


def _is_in_context(path):
    included = True
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if any(fnmatch(str(part), line.lstrip("!")) for part in (path, *path.parents[:-1])):
            included = line.startswith("!")
    return included


def _instructions():
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [line.split(None, 1) for line in lines if line and not line.startswith("#")]


class Image:
    def __init__(self, root):
        self.root = root
        self.user = "0:0"
        self.workdir = "/"
        self.settings = {}
        self.environment = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}
        for instruction, rest in _instructions():
            self._follow(instruction, rest)

    def _follow(self, instruction, rest):
        match instruction:
            case "FROM":
                assert rest == BASE, "choose a stand-in for the new base image"
                subprocess.run(["cp", "-a", base_folder(), self.root], check=True)
                for path in _NETWORK_FILES:
                    shutil.copyfile(path, f"{self.root}{path}")
            case "COPY":
                *sources, target = rest.split()
                for source in sources:
                    self._copy(ROOT / source, self.root / target.lstrip("/"))
            case "RUN":
                network = {name: os.environ[name] for name in _NETWORK_VARIABLES if name in os.environ}
                subprocess.run(self._enter(["sh", "-c", rest], network, []), check=True)
            case "ENV":
                self.environment |= dict(pair.split("=", 1) for pair in shlex.split(rest))
            case "USER":
                self.user = rest
            case "WORKDIR":
                self.workdir = rest
            case "ENTRYPOINT" | "CMD" | "HEALTHCHECK":
                self.settings[instruction] = json.loads(rest[rest.index("[") :])
            case _:
                assert instruction == "EXPOSE", f"teach this file {instruction}"

    def _copy(self, source, folder):
        files = {path: path.relative_to(source) for path in source.rglob("*") if path.is_file()}
        files = files if source.is_dir() else {source: source.name}
        files = {path: name for path, name in files.items() if _is_in_context(path.relative_to(ROOT))}
        assert files, f".dockerignore leaves out {source}"
        for path, name in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / name)

    def container(self, arguments=None, environment=None, volumes=None, entrypoint=None):
        """A command line that runs the image read-only. `volumes` maps a path in it to a folder here."""
        mounts = []
        for inside, outside in (volumes or {}).items():
            (self.root / inside.lstrip("/")).mkdir(exist_ok=True)
            mounts.append(["--bind", outside, f"{self.root}{inside}"])
        command = entrypoint or self.settings["ENTRYPOINT"] + (arguments or self.settings["CMD"])
        return self._enter(command, environment or {}, [["-o", "remount,bind,ro", self.root], *mounts])

    def _enter(self, command, environment, mounts):
        root = self.root
        mounts = [["--bind", root, root], ["-t", "proc", "proc", root / "proc"], *mounts]
        mounts.append(["--bind", "/dev/null", root / "dev/null"])
        script = " && ".join(shlex.join(["mount", *map(str, mount)]) for mount in mounts) + ' && exec "$@"'
        variables = [f"{name}={value}" for name, value in (self.environment | environment).items()]
        chroot = ["chroot", f"--userspec={self.user}", "--groups=", root]
        start = ["env", "-i", f"--chdir={self.workdir}", *variables, *command]
        return ["unshare", "--mount", "sh", "-c", script, "sh", *chroot, *start]
