"""PORT MODEL: serves LightGBM on FastAPI; or, with an empty MODEL, a constant from a bare ASGI app."""

import gc
import sys

import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.types import Receive, Scope, Send

from benchmarks.speed.peers.trees import Trees

_HEADERS = [(b"content-type", b"application/json"), (b"content-length", b"2")]


async def bare(scope: Scope, receive: Receive, send: Send) -> None:
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
    await send({"type": "http.response.body", "body": b"{}"})


def around(trees: Trees) -> FastAPI:
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})

    @app.post("/v1/rank")
    async def rank(request: Request) -> Response:
        return Response(trees.answer(await request.body()), media_type="application/json")

    return app


if __name__ == "__main__":
    port, model = sys.argv[1:]
    app = around(Trees.load(model)) if model else bare
    gc.freeze()
    lean = {"access_log": False, "proxy_headers": False, "server_header": False, "log_level": "warning"}
    uvicorn.run(app, port=int(port), loop="uvloop", http="httptools", ws="none", lifespan="off", **lean)
