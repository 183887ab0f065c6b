"""Passes each request to every rank, and makes one reply of theirs."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from ...protocol import Json
from .job import Job


class Answers:
    def __init__(self, job: Job, ranks: int, folder: Path) -> None:
        self._job = job
        self._files = [str(folder / f"{rank}.safetensors") for rank in range(ranks)]
        self._is_checked = False

    def to(self, request: Json) -> Json:
        replies = self._ask_all(request)
        for reply in replies:
            if "error" in reply or "unavailable" in reply:
                return reply
        reply = replies[0]
        match request["op"]:
            case "hello":
                reply["threads"] = sum(each["threads"] for each in replies)
            case "load":
                reply["description"] = f"{len(replies)} ranks, local batch norm; {reply['description']}"
                self._is_checked = False
            case "time":
                reply["seconds"] = max(each["seconds"] for each in replies)
                if not self._is_checked and (name := self._weight_that_differs()):
                    return {"error": f"the ranks' {name} differ after steps on different rows"}
                self._is_checked = True
        return reply

    def _ask_all(self, request: Json) -> list[Json]:
        """Only rank 0 writes where the request says."""
        others = [{**request, "out": file} for file in self._files[1:]]
        return self._job.ask([request, *others])

    def _weight_that_differs(self) -> str | None:
        """The gate gives all ranks the same rows, so it would pass ranks that never shared a gradient."""
        self._ask_all({"op": "update", "gradients": [], "out": self._files[0]})
        first = load_file(self._files[0])
        for other in map(load_file, self._files[1:]):
            for name, values in first.items():
                # PyTorch leaves each rank its own running statistics.
                if "running_" not in name and not np.array_equal(values, other[name], equal_nan=True):
                    return name
        return None
