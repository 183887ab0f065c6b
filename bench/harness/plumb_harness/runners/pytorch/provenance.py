"""Which layers each of Inductor's kernels came from, by its provenance tracking."""

from collections.abc import Callable, Iterator, Mapping

import torch
from torch import fx, nn
from torch.autograd.profiler_util import FunctionEvent

from ...errors import UnavailableError
from ...protocol import Json

# How PyTorch's ranges begin: a compiled frame, a call of one of its graphs, and the mark before each kernel.
REGION, GRAPH, _MARKER = "Torch-Compiled Region", "## Call CompiledFxGraph", "inductor_provenance:"

# From a region, whether it is the backward graph, and a kernel's marker, to its layers.
Lookup = Callable[[str, bool, str], list[str]]


class Provenance:
    def __init__(self, layers: Mapping[nn.Module, str]) -> None:
        self._names = {str(id(module)): name for module, name in layers.items()}

    def inductor_options(self) -> Json:
        """They add markers between the kernels, and leave the kernels as they were."""
        from torch._inductor import config

        if not hasattr(config.trace, "provenance_profiler_markers"):
            raise UnavailableError(f"torch {torch.__version__} cannot tie compiled kernels to their layers")
        return {
            "trace.provenance_tracking_to_timeline": True,
            "trace.provenance_profiler_markers": True,
            "post_grad_custom_pre_pass": self._label,
            # A cached graph has no provenance, and a CUDA graph no markers.
            "fx_graph_cache": False,
            "triton.cudagraphs": False,
        }

    def layers_of(self, region: str, is_backward: bool, marker: str) -> list[str]:
        from torch._inductor.debug import get_kernel_information_jsons

        kernels = get_kernel_information_jsons().get(str((region, is_backward)), {})
        ids = self._names.keys() & kernels.get(marker, {}).get("module_fqns", [])
        return [self._names[key] for key in ids]

    def _label(self, graph: fx.Graph) -> None:
        """Inductor names a module from its frame, which a graph break changes. So each is named by its id."""
        for node in graph.nodes:
            stack = node.meta.pop("nn_module_stack", None) or node.meta.get("fwd_nn_module_stack") or {}
            node.meta.pop("fwd_nn_module_stack", None)
            # As in eager mode, a sum of gradients counts with its last term, whose product may absorb it.
            if node.meta.get("is_gradient_acc"):
                stack = node.all_input_nodes[-1].meta.get("nn_module_stack", {})
            # A module's second call is ID@1.
            if known := [key for call in stack if (key := call.partition("@")[0]) in self._names]:
                node.meta["nn_module_stack"] = {known[-1]: (known[-1], nn.Module)}


def kernels_of(graph: FunctionEvent) -> Iterator[tuple[str, list[FunctionEvent], float]]:
    """Each kernel's marker, its events, and the microseconds until the next kernel."""
    events = graph.cpu_children
    starts = [place for place, event in enumerate(events) if event.name.startswith(_MARKER)]
    for first, last in zip(starts, [*starts[1:], None], strict=False):
        end = graph.time_range.end if last is None else events[last].time_range.start
        yield events[first].name.removeprefix(_MARKER), events[first:last], end - events[first].time_range.end
