"""A whole stack in NumPy, for multilayer perceptrons. numpy_stack.json names it to `plumb compare`."""

import argparse
import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

Json = dict[str, Any]
Tensors = dict[str, Any]
PLAIN_ADAM = {"type": "adam", "weight_decay": 0, "amsgrad": False, "maximize": False}


class Model:
    def __init__(self, request: Json) -> None:
        self.workload = json.loads(Path(request["workload"]).read_text())
        self.layers = json.loads(Path(request["layers"]).read_text())
        self.weights = load_file(request["weights"])
        self.batches = [load_file(path) for path in request["batches"]]
        self.cycle, self.steps = itertools.cycle(self.batches), 0
        self.moments = {name: (np.zeros_like(w), np.zeros_like(w)) for name, w in self.weights.items()}

    def is_supported(self) -> bool:
        # The gate turns ReLU into tanh.
        return (
            all(layer["type"] in ("flatten", "linear", "relu", "tanh") for layer in self.layers)
            and all(len(layer["output_shape"]) == 1 for layer in self.layers)
            and PLAIN_ADAM.items() <= self.workload["optimizer"].items()
            and not self.workload.keys() & {"schedule", "clip_norm"}
        )

    def forward(self, x: Any) -> list[Any]:
        """Each layer's input, and then the output."""
        values = [x.reshape(len(x), -1)]
        for layer in self.layers:
            x, name = values[-1], layer["name"]
            if layer["type"] == "linear":
                x = x @ self.weights[f"{name}.weight"].T + self.weights.get(f"{name}.bias", 0)
            elif layer["type"] != "flatten":
                x = np.maximum(x, 0) if layer["type"] == "relu" else np.tanh(x)
            values.append(x)
        return values

    def step(self, batch: Tensors) -> tuple[Any, float, Tensors]:
        """Trains on the batch. Gives the output, the loss and the gradients."""
        values, labels = self.forward(batch["input"]), (np.arange(len(batch["target"])), batch["target"])
        slope = np.exp(values[-1] - values[-1].max(1, keepdims=True))
        slope /= slope.sum(1, keepdims=True)
        loss = -np.log(slope[labels]).mean()
        slope[labels] -= 1
        slope /= len(slope)
        gradients: Tensors = {}
        for layer, x, y in zip(self.layers[::-1], values[-2::-1], values[:0:-1], strict=True):
            weight, bias = f"{layer['name']}.weight", f"{layer['name']}.bias"
            if layer["type"] == "linear":
                gradients |= {weight: slope.T @ x} | ({bias: slope.sum(0)} if layer["bias"] else {})
                if len(gradients) == len(self.weights):
                    break
                slope = slope @ self.weights[weight]
            elif layer["type"] != "flatten":
                slope = slope * (y > 0 if layer["type"] == "relu" else 1 - y * y)
        self.update(gradients)
        return values[-1], float(loss), gradients

    def update(self, gradients: Tensors) -> None:
        adam, self.steps = self.workload["optimizer"], self.steps + 1
        first, second = adam["betas"]
        for name, gradient in gradients.items():
            mean, square = self.moments[name]
            mean += (1 - first) * (gradient - mean)
            square += (1 - second) * (gradient * gradient - square)
            spread = np.sqrt(square / (1 - second**self.steps)) + adam["eps"]
            self.weights[name] -= adam["lr"] / (1 - first**self.steps) * mean / spread

    def predict(self, rows: int) -> Any:
        return self.forward(self.batches[0]["input"][:rows])[-1]

    def answer(self, request: Json) -> Json:
        start, steps = time.perf_counter(), range(request.get("steps", 0))
        match request["op"]:
            case "step" | "time" if self.workload["loss"] != "cross_entropy":
                return {"unavailable": "its only loss is cross-entropy"}
            case "step":
                (output, loss, gradients), *later = (self.step(self.batches[0]) for _ in steps)
                losses = np.array([loss, *(each[1] for each in later)], np.float32)
                named = {f"grad.{name}": gradient for name, gradient in gradients.items()}
                save_file({"output": output, "loss": losses, **named, **self.weights}, request["out"])
            case "update":
                for path in request["gradients"]:
                    self.update(load_file(path))
                save_file(self.weights, request["out"])
            case "predict":
                save_file({"output": self.predict(request["rows"])}, request["out"])
            case "time":
                for _ in steps:
                    loss = self.step(next(self.cycle))[1]
                return {"seconds": time.perf_counter() - start, "value": loss}
            case "infer":
                for _ in steps:
                    output = self.predict(request["rows"])
                return {"seconds": time.perf_counter() - start, "value": float(output.mean())}
            case op:
                return {"unavailable": f"this runner has no `{op}`"}
        return {}


def main() -> None:
    parser = argparse.ArgumentParser()
    for option in ("--device", "--precision", "--threads"):
        parser.add_argument(option)
    launch = parser.parse_args()
    for line in sys.stdin:
        request = json.loads(line)
        reply: Json
        if (launch.device, launch.precision) != ("cpu", "fp32"):
            reply = {"unavailable": "it runs only fp32 on a CPU"}
        elif request["op"] == "hello":
            # NumPy's BLAS takes a thread for each core that the harness has left this process.
            reply = {"protocol": 1, "threads": int(launch.threads), "versions": {"numpy": np.__version__}}
        elif request["op"] == "load":
            model = Model(request)
            refusal = {"unavailable": "it runs only perceptrons, with plain Adam"}
            reply = {"description": "NumPy, with gradients by hand"} if model.is_supported() else refusal
        else:
            reply = model.answer(request)
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
