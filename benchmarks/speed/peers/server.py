"""PORT FOLDER: serves the compiled trees from a bare ASGI application."""

import gc
import sys
from pathlib import Path

import uvicorn

from benchmarks.speed.peers.trees import Trees


def application(trees: Trees):
    routes = {"/v1/rank": trees.rank, "/v1/compose": trees.compose}

    async def answer(scope, receive, send):
        message = await receive()
        body = message["body"]
        while message["more_body"]:
            message = await receive()
            body += message["body"]
        reply = routes[scope["path"]](body)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    return answer


if __name__ == "__main__":
    app = application(Trees.load(Path(sys.argv[2])))
    gc.freeze()
    gc.set_threshold(5_000)  # As in our own workers.
    lean = {"access_log": False, "proxy_headers": False, "server_header": False, "log_level": "warning"}
    uvicorn.run(
        app, port=int(sys.argv[1]), loop="uvloop", http="httptools", ws="none", lifespan="off", **lean
    )
