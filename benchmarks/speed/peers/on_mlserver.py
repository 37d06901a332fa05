"""PORT MODEL: serves the LightGBM peer on MLServer; or, if MODEL is a store's folder, our own Ranker."""

import gc
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec
import uvloop
from mlserver import MLModel, MLServer, ModelSettings, Settings
from mlserver.types import InferenceRequest, InferenceResponse, ResponseOutput

from benchmarks.speed.peers.trees import Trees
from cyp_model import Ranker
from cyp_model.requests.messages import RankRequest


def answerer(model: Path) -> Callable[[str], bytes]:
    if not model.is_dir():
        return Trees.load(model).answer
    ranker, decode = Ranker.load(str(model)), msgspec.json.Decoder(RankRequest).decode
    return lambda body: msgspec.json.encode(ranker.answer(decode(body)))


class Runtime(MLModel):
    async def load(self) -> bool:
        self._answer = answerer(Path(sys.argv[2]))
        gc.freeze()
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        answer = self._answer(payload.inputs[0].data[0]).decode()
        output = ResponseOutput(name="response", shape=[1], datatype="BYTES", data=[answer])
        return InferenceResponse(model_name=self.name, outputs=[output])


async def serve(port: int) -> None:
    lean = {"debug": False, "gzip_enabled": False, "metrics_endpoint": None, "parallel_workers": 0}
    server = MLServer(Settings(host="127.0.0.1", http_port=port, grpc_port=0, **lean))
    await server.start([ModelSettings(name="ranker", implementation=Runtime)])


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
