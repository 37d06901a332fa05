import subprocess
from contextlib import contextmanager, suppress

import httpx

from tests.processes.basics import wait_for

_REQUEST = {"query": "watches", "ads": {"new": {"title": "Swiss watches"}}}


@contextmanager
def serving(command, port, **options):
    """Starts a service, checks that it ranks, and afterwards that SIGTERM ends it cleanly."""
    process = subprocess.Popen(command, **options)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http:

            def is_ready():
                assert process.poll() is None
                with suppress(httpx.TransportError):
                    return http.get("/readyz").is_success

            wait_for(is_ready, 600)
            ranked = http.post("/v1/rank", json=_REQUEST | {"lists": [[], ["ad0", "new"]]}).json()
            assert ranked["best"]["index"] == 1
            assert "new" in ranked["cold_ads"]
            composed = http.post("/v1/compose", json=_REQUEST | {"candidates": ["ad0", "new"]}).json()
            assert composed["best"]["ads"]
            yield http
        process.terminate()
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()
