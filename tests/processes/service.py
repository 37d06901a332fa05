"""`with Service(store, workers=2) as service: service.http.post(...)` runs a real `cyp serve`."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.processes.basics import CYP, free_port, is_listening, wait_for

COMPILE_SECONDS = 180


class Service:
    """Keyword arguments are settings. With `ready`, entering waits for a warm model in every worker."""

    def __init__(self, store, ready=True, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._ready = ready
        self._settings = {"store": store, "port": self.port, "workers": 1, "drain_seconds": 0} | settings

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._stderr = Path(self._folder.name, "stderr")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("CYP_")}
        environment |= {f"CYP_{name.upper()}": str(value) for name, value in self._settings.items()}
        environment["TMPDIR"] = self._folder.name
        with self._stderr.open("w") as stderr:
            self.process = subprocess.Popen([*CYP, "serve"], env=environment, stderr=stderr, process_group=0)
        # A connection a request, so that any worker may answer.
        limits = httpx.Limits(max_keepalive_connections=0)
        self.http = httpx.Client(base_url=self.url, timeout=30, limits=limits, trust_env=False)
        try:
            wait_for(self._has_started, COMPILE_SECONDS)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        print(self.log_text[-4000:])  # pytest shows it if the test fails.
        self._folder.cleanup()

    def _has_started(self):
        assert self.process.poll() is None, self.log_text
        if not is_listening(self.port) or self.metric("cyp_workers") < self._settings["workers"]:
            return False
        return not self._ready or self.metric("cyp_ready")

    @property
    def log_text(self):
        return self._stderr.read_text()

    def logged(self, event):
        return [line for line in map(json.loads, self.log_text.split("\n")[:-1]) if line["event"] == event]

    def samples(self):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        return sum(s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items())

    def wait_until_serving(self, version, role="active"):
        workers = self._settings["workers"]
        wait_for(lambda: self.metric("cyp_model_info", role=role, version=version) == workers)

    @property
    def worker_pids(self):
        """The oldest first."""
        dead = {line["worker_pid"] for line in self.logged("worker died")}
        started = [line["worker_pid"] for line in self.logged("worker started")]
        return [pid for pid in started if pid not in dead]

    def megabytes(self):
        """The resident memory of the supervisor and the workers. What they share counts in each."""
        pids = ",".join(map(str, [self.process.pid, *self.worker_pids]))
        listed = subprocess.run(["ps", "-o", "rss=", "-p", pids], capture_output=True).stdout
        return sum(map(int, listed.split())) / 1024

    @contextmanager
    def paused(self):
        """Requests pile up meanwhile, as they do behind a busy worker."""
        os.killpg(self.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.process.pid, signal.SIGCONT)
