"""The state and the keys, as release 0.1.0 wrote them, keep opening."""

import hashlib
import json

import msgspec

from cyp_model.stores import open_store
from tests.model.stores.made_up import made_up_model
from tests.processes.redis_server import RedisServer

# After three publishes, a rollback, a fourth publish, a pin and an abandoned upload.
STATE = {
    "active": "e9d523dbffa0",
    "candidate": "c23e210ea4b8",
    "active_stamp": 1798887592825220,
    "candidate_stamp": 1798887592844837,
    "held": True,
    "history": ["756225730706"],
    "versions": {
        "756225730706": {
            "version": "756225730706",
            "upload": "756225730706-c028c568",
            "size": 144,
            "published": 1798887592.7566965,
        },
        "e9d523dbffa0": {
            "version": "e9d523dbffa0",
            "upload": "e9d523dbffa0-22656e29",
            "size": 144,
            "published": 1798887592.7809603,
        },
        "8d98ccfb76e2": {
            "version": "8d98ccfb76e2",
            "upload": "8d98ccfb76e2-2197be80",
            "size": 144,
            "published": 1798887592.8009455,
        },
        "c23e210ea4b8": {
            "version": "c23e210ea4b8",
            "upload": "c23e210ea4b8-9201a885",
            "size": 144,
            "published": 1798887592.8328032,
        },
    },
    "uploading": {"0123456789ab-01234567": 1000000000.0},
    "pinned": {"8d98ccfb76e2": 1799492392.8528435},
}


def test_every_field_of_the_state_is_read(tmp_path):
    (tmp_path / "default").mkdir()
    (tmp_path / "default/state.json").write_text(json.dumps(STATE))
    store = open_store(tmp_path)
    assert msgspec.to_builtins(store.state()) == STATE
    assert store.publish(made_up_model(0)).reason == f"a rollback to {STATE['active']} holds"


def test_the_keys_and_the_size_of_chunks_are_the_same():
    blob = made_up_model(0).blob
    version = hashlib.sha256(blob).hexdigest()[:12]
    entry = {"version": version, "upload": f"{version}-01234567", "size": len(blob), "published": 1.5}
    with RedisServer() as server:
        server.client.set("cyp:{ads}:state", json.dumps(STATE | {"versions": {version: entry}}))
        for n, start in enumerate(range(0, len(blob), 262_080)):
            server.client.set(f"cyp:{{ads}}:chunk:{version}-01234567:{n}", blob[start : start + 262_080])
        assert open_store(server.url, "ads").load(version).blob == blob
