"""`with s3_server() as client:` runs MinIO, with the bucket `ads`, and points every S3 client at it."""

import subprocess
import tempfile
from contextlib import contextmanager

import httpx
import pytest
from pyarrow import fs

from tests.deploy.files import program
from tests.processes.basics import free_port, is_listening, wait_for

KEY = "tester"
SECRET = "a-secret-for-tests"


@contextmanager
def s3_server():
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    # With all of these given, no client looks for credentials or a region on the network.
    settings = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": url,
        "AWS_ENDPOINT_URL_S3": url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        command = [
            program("minio"),
            "server",
            "data",
            "--address",
            f"127.0.0.1:{port}",
            "--certs-dir",
            "certs",
            "--quiet",
        ]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
            try:
                wait_for(lambda: is_listening(port))
                wait_for(lambda: httpx.get(f"{url}/minio/health/cluster", trust_env=False).is_success)
                client = fs.S3FileSystem(
                    access_key=KEY,
                    secret_key=SECRET,
                    region="us-east-1",
                    endpoint_override=url,
                    allow_bucket_creation=True,
                )
                client.create_dir("ads")
                yield client
            finally:
                server.kill()
