"""Walks an exported program, and writes each ATen call as calls of Plumb's functions."""

import dataclasses
import math
import operator
import re
from collections.abc import Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from ..protocol import Json
from .aten.table import lowering_for, name_of, need
from .graph import ROWS, Calls, Constants, Size, Type, Unsupported, Value, is_linear
from .idioms import with_idioms
from .rows import row_symbols
from .state import State

_MOST_AXES = 6
# They say where or how a result is stored. Its type is in the node's own description.
_STORAGE_OPTIONS = ("device", "layout", "pin_memory", "memory_format", "non_blocking", "dtype")


@dataclasses.dataclass(frozen=True)
class Refusal:
    what: str
    module: str = ""
    line: str = ""


def _module_of(node: Node) -> str:
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    path = paths[-1] if paths else ""
    return path.removeprefix("model").removeprefix(".") if path.startswith("model") else "loss"


def _line_of(node: Node) -> str:
    """Empty for a call in one of PyTorch's own modules."""
    found = re.search(r'File "(.+)", line (\d+)', node.meta.get("stack_trace") or "")
    return ":".join(found.groups()) if found else ""


def _arguments(op: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """With the defaults of the op's schema."""
    positional, named = list(args), {}
    for argument in op._schema.arguments[len(args) :] if hasattr(op, "_schema") else []:
        value = kwargs.get(argument.name, argument.default_value)
        if not argument.kwarg_only:
            positional.append(value)
        elif argument.name == "generator":
            need(value is None, "a generator of its own")
        elif argument.name not in _STORAGE_OPTIONS:
            named[argument.name] = value
    return positional, named


def _symbols_in(size: Size) -> set[object]:
    return getattr(size, "free_symbols", set())


def _stand_in(described: object) -> Value | list[Value]:
    """For the result of a call that is refused, so that the walk can go on and find the others."""
    return [Value("")] * len(described) if isinstance(described, list | tuple) else Value("")


def _is_known(argument: Any) -> bool:
    if isinstance(argument, list | tuple):
        return all(map(_is_known, argument))
    return not isinstance(argument, Value) and not _symbols_in(argument)


def _calls_for(graph: torch.fx.Graph, results: list[Node]) -> list[Node]:
    """Leaves out the rest, such as assertions."""
    needed = set(results)
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    return [node for node in graph.nodes if node in needed]


def _draws(op: Any, args: Any) -> bool:
    if name_of(op) == "scaled_dot_product_attention.default":
        return len(args) > 4 and args[4] > 0
    return torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())


class Lowering:
    """One mode's graph. What depends on no input and no weight is worked out now, by PyTorch."""

    def __init__(
        self, program: ExportedProgram, names: list[str], state: State, constants: Constants, training: bool
    ) -> None:
        self.refusals: list[Refusal] = []
        self._calls = Calls(constants)
        self._state = state
        self._values: dict[Node, Any] = {}
        placeholders = program.graph.find_nodes(op="placeholder")
        self._unknown_sizes: set[object] = set()
        self._symbols = row_symbols(program)
        self._bind(program, placeholders, names)

        results = list(
            zip(program.graph_signature.output_specs, program.graph.output_node().args[0], strict=True)
        )
        outputs = [node for spec, node in results if spec.kind == OutputKind.USER_OUTPUT]
        changes = {
            str(spec.target).removeprefix("model."): node
            for spec, node in results
            if spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.USER_INPUT_MUTATION)
        }
        self._copy_what_changes(changes)
        for node in _calls_for(program.graph, [*outputs, *changes.values()]):
            if node not in self._values:
                self._values[node] = self._result_of(node)
            # At once, so that a counter's addition and assignment become one kernel.
            for name in (name for name, result in changes.items() if result is node):
                self._assign(name, node, training)
        self.output, self.loss = (self._calls.name_of(self._values[node]) for node in outputs)

    def to_json(self) -> Json:
        return {
            "nodes": self._calls.nodes_for(self.output, self.loss),
            "output": self.output,
            "loss": self.loss,
        }

    @property
    def shapes(self) -> dict[str, tuple[Size, ...]]:
        """Of the inputs, the state and the results of ATen calls, by name."""
        return {value.name: value.shape for value in self._values.values() if isinstance(value, Value)}

    @property
    def values_a_row(self) -> int:
        counts: list[Size] = [math.prod(shape) for shape in self.shapes.values()]
        return sum(int(count.subs(ROWS, 1)) for count in counts if not isinstance(count, int))

    def _bind(self, program: ExportedProgram, placeholders: list[Node], names: list[str]) -> None:
        inputs = iter(names)
        tensors = {**program.constants, **program.state_dict}
        for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True):
            if spec.kind == InputKind.USER_INPUT:
                self._values[node] = self._typed(Value(f"${next(inputs)}"), node.meta["val"])
                continue
            tensor = tensors[str(spec.target)]
            if entry := self._state.entry_of(tensor):
                self._values[node] = Value(
                    entry.names[0], tuple(entry.tensor.shape), entry.tensor.dtype, op=entry.role
                )
            elif isinstance(tensor, torch.Tensor):
                self._values[node] = tensor.detach()
                if node.users and (why := self._state.why_not_constant(tensor)):
                    self.refusals.append(
                        Refusal(why, _module_of(user := next(iter(node.users))), _line_of(user))
                    )
            else:
                self._values[node] = tensor

    def _copy_what_changes(self, changes: dict[str, Node]) -> None:
        """Later calls, and the backward pass, may need the values that a buffer had."""
        for name, result in changes.items():
            entry = self._state.by_name.get(name)
            is_statistic = result.target is operator.getitem and "batch_norm" in str(
                result.all_input_nodes[0].target
            )
            if entry is None or is_statistic or name.endswith("num_batches_tracked"):
                continue
            for node, value in self._values.items():
                if isinstance(value, Value) and value.name == entry.names[0]:
                    copy = (
                        self._calls.logical_or(value, value)
                        if value.dtype == torch.bool
                        else self._calls.add(value, 0)
                    )
                    self._values[node] = Value(copy.name, value.shape, value.dtype)

    def _assign(self, name: str, node: Node, training: bool) -> None:
        entry, value = self._state.by_name.get(name), self._values[node]
        if entry is None or entry.role != "buffer" or not training:
            why = (
                "which is not in the state_dict"
                if entry is None
                else "a parameter"
                if training
                else "in evaluation mode"
            )
            self.refusals.append(Refusal(f"a change to {name}, {why}", _module_of(node), _line_of(node)))
        elif self._calls.name_of(value) != entry.names[0]:
            self._calls.module = _module_of(node)
            self._calls.call_for(0, "assign", entry.names[0], value)

    def _size(self, size: Any) -> Size:
        if isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool):
            size = size.node.expr.xreplace(self._symbols)
            return int(size) if size.is_Integer else size
        return size

    def _type(self, described: Any) -> Type:
        if isinstance(described, list | tuple):
            return self._type(described[0])
        if isinstance(described, torch.Tensor):
            return Type(tuple(map(self._size, described.shape)), described.dtype)
        return Type((), torch.int64 if isinstance(described, int | torch.SymInt) else torch.float32)

    def _typed(self, result: Any, described: Any) -> Any:
        if isinstance(described, list | tuple):
            given = result if isinstance(result, list | tuple) else [result]
            return [self._typed(*pair) for pair in zip(given, described, strict=False)]
        return (
            dataclasses.replace(result, **vars(self._type(described)))
            if isinstance(result, Value)
            else result
        )

    def _result_of(self, node: Node) -> Any:
        described = node.meta.get("val")
        try:
            return self._typed(self._lower(node, described), described)
        except Unsupported as error:
            source = node.args[0] if node.target is operator.getitem else node
            assert isinstance(source, Node)
            what = name_of(source.target).removesuffix(".default") + (f" with {error}" if str(error) else "")
            self.refusals.append(Refusal(what, _module_of(source), _line_of(source)))
            return self._typed(_stand_in(described), described)

    def _lower(self, node: Node, described: Any) -> Any:
        if node.op != "call_function":
            return node.target
        op: Any = node.target
        args: Any = torch.fx.map_arg(node.args, self._values.__getitem__)
        kwargs: Any = torch.fx.map_arg(node.kwargs, self._values.__getitem__)
        if op is operator.getitem:
            need(args[1] < len(args[0]) and args[0][args[1]] is not None, f"a use of its result {args[1]}")
            return args[0][args[1]]
        if isinstance(described, torch.SymInt):
            size = self._size(described)
            if is_linear(size) or _symbols_in(size) & self._unknown_sizes:
                return size
        if _is_known([*args, *kwargs.values()]) and not _draws(op, args):
            return op(*args, **kwargs)

        out = self._type(described)
        if 0 in out.shape:
            return torch.empty(0, dtype=out.dtype)
        if unknown := {symbol for size in out.shape for symbol in _symbols_in(size)} - {ROWS}:
            # Only the call that first makes such a size is to blame.
            is_first, self._unknown_sizes = unknown - self._unknown_sizes, unknown | self._unknown_sizes
            need(not is_first, "a shape that depends on a tensor's values")
            return _stand_in(described)
        need(len(out.shape) <= _MOST_AXES, f"more than {_MOST_AXES} axes")
        lowering = lowering_for(op)
        if lowering is None:
            raise Unsupported
        positional, named = _arguments(op, args, kwargs)
        self._calls.module, self._calls.out = _module_of(node), out
        try:
            result = lowering(self._calls, *positional, **named)
        except TypeError:
            # Another overload than the row was written for, or a size that follows the batch in a new place.
            raise Unsupported("these arguments") from None
        return (
            result if any(result is operand for operand in positional) else with_idioms(self._calls, result)
        )
