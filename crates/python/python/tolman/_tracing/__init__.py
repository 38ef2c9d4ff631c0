"""Turns a PyTorch module into the steps of a graph. Nothing else imports this before it is needed."""

import operator
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.fx.node import map_aggregate, map_arg
from torch.utils._pytree import tree_map

from . import layers
from .operators import KEPT, MOVES, OPERATORS
from .steps import Steps, UnsupportedError, UsedTwiceError, items
from .values import HUGE, Value, first_value

_LIBRARIES = tuple(str(Path(one).parent) for one in (torch.__file__, Path(__file__).parent))
_LOGIC = {"bitwise_not": "logical_not", "bitwise_and": "logical_and", "bitwise_or": "logical_or"}


@dataclass(frozen=True)
class Traced:
    """A module as a run file's `encoder_graph`, and where its arrays lie in the module's tensors."""

    graph: list[dict[str, Any]]
    arrays: dict[str, Any]


def trace(module: Any, batch: Any, fields: list[int | None]) -> Traced:
    """Traces a batch's first row. `fields` has the index of each of its arrays, or None for a mask."""
    name, example = type(module).__name__, tree_map(lambda rows: rows[:1], batch)
    with _as_in_training(module) as learning_norms:
        for layer in sorted(_layers_run(module, example) ^ _layers_run(module, batch)):
            raise ValueError(
                f"{name} runs its layer {layer!r} only for some sizes of batch, which Tolman's "
                "networks cannot. A batch norm needs no such guard here"
            )
        frozen = _frozen(module, example)
        try:
            whole = torch.export.export(module, (example,), strict=False)
            program = whole.run_decompositions(_decompositions())
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            raise ValueError(
                f"{name} cannot be traced{_place(traceback.format_list(frames))}, as when it branches "
                f"on a value or leaves PyTorch: {str(error).strip().splitlines()[0]}"
            ) from error
    _refuse_what_is_lost(name, whole, program, frozen)
    plain: set[str] = set()
    while True:
        try:
            steps = Steps(frozen, plain)
            return _Reader(name, steps, learning_norms).read(module, program, fields)
        except UsedTwiceError as error:
            plain.add(str(error))


@contextmanager
def plain_paths() -> Iterator[None]:
    """Keeps PyTorch from its fused kernels, which hide the operators or treat padding otherwise."""
    was_fast = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        without_mkldnn = torch.backends.mkldnn.flags(enabled=False)
        with warnings.catch_warnings(action="ignore"), without_mkldnn, torch.enable_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fast)


@contextmanager
def _as_in_training(module: Any) -> Iterator[set[str]]:
    """But for batch norms, which cannot train on one row. Yields the means of those that would."""
    module.train()
    norms = {
        name: one
        for name, one in module.named_modules()
        if isinstance(one, torch.nn.modules.batchnorm._BatchNorm) and one.training
    }
    for norm in norms.values():
        norm.eval()
    try:
        with plain_paths():
            yield {f"{name}.running_mean" for name in norms}
    finally:
        module.eval()


def _layers_run(module: Any, batch: Any) -> set[str]:
    called: set[str] = set()
    with ExitStack() as hooks:
        for name, layer in module.named_modules():
            hooks.enter_context(layer.register_forward_hook(lambda *_, name=name: called.add(name)))
        module(map_aggregate(batch, torch.clone))
    return called


def _decompositions() -> Any:
    table = torch.export.default_decompositions()
    for name in KEPT:
        table.pop(getattr(torch.ops.aten, name).default, None)
    return table


def _frozen(module: Any, example: Any) -> set[str]:
    """The tensors that no gradient reaches, be it by `requires_grad`, `no_grad` or `detach`."""
    learning = {name: one for name, one in module.named_parameters() if one.requires_grad}
    output, reached = module(map_aggregate(example, torch.clone)), set()
    if learning and output.requires_grad:
        found = torch.autograd.grad(output.sum(), list(learning.values()), allow_unused=True)
        reached = {name for name, one in zip(learning, found, strict=True) if one is not None}
    return set(module.state_dict()) - reached


def _refuse_what_is_lost(name: str, whole: Any, program: Any, frozen: set[str]) -> None:
    """Refuses what the decomposed program's output would not show."""
    for buffer in program.graph_signature.buffers_to_mutate.values():
        raise ValueError(f"{name} changes its buffer {buffer!r} as it runs, which Tolman cannot")
    parameters = whole.graph_signature.inputs_to_parameters
    for node in whole.graph.nodes:
        is_no_grad = "set_grad_enabled" in str(node.target) and node.args[0] is False
        if is_no_grad or str(node.target).startswith("aten.detach"):
            earlier = {parameters.get(one.name) for one in _ancestors([node])}
            if earlier - frozen - {None}:
                raise _refusal(name, node, "a stop of the gradient to weights that also learn")


def _ancestors(nodes: Iterable[Any]) -> set[Any]:
    found, open_nodes = set(), list(nodes)
    while open_nodes:
        if (node := open_nodes.pop()) not in found:
            found.add(node)
            open_nodes += node.all_input_nodes
    return found


def _place(frames: Iterable[str]) -> str:
    """The innermost line of a script's own."""
    for frame in reversed(list(frames)):
        lines = [line.strip() for line in frame.strip().splitlines()]
        if lines and not any(
            f"{library}/" in lines[0].replace("\\", "/") for library in _LIBRARIES
        ):
            where = lines[0].removeprefix("File ").rpartition(", in ")[0]
            return f" in {where}" + "".join(f" (`{code}`)" for code in lines[1:2])
    return ""


def _refusal(name: str, node: Any, what: str) -> ValueError:
    frames = (node.meta.get("stack_trace") or "").split("File ")
    return ValueError(f"{name} uses {what}{_place(frames)}, which Tolman's networks lack")


class _Reader:
    """Runs an exported program on values, so that it writes its steps."""

    def __init__(self, name: str, steps: Steps, learning_norms: set[str]) -> None:
        self.name, self.steps, self.learning_norms = name, steps, learning_norms

    def read(self, module: Any, program: Any, fields: list[int | None]) -> Traced:
        nodes = list(program.graph.nodes)
        results = dict(zip(nodes, self._inputs(module, program, nodes, fields), strict=False))
        output = nodes[-1].args[0][-1]
        needed = _ancestors([output])
        node = output
        try:
            for node in (one for one in nodes if one in needed and one not in results):
                results[node] = self._apply(node, *map_arg((node.args, node.kwargs), results.get))
            features = Value(self.steps, np.zeros(0, np.int64)).lift(results[output]).cells
            last = self.steps.arrange(features, items(1, features.size))
        except UnsupportedError as error:
            raise _refusal(self.name, node, str(error)) from None
        return Traced(*self.steps.finish(last))

    def _inputs(self, module: Any, program: Any, nodes: list[Any], fields: Any) -> Iterator[Any]:
        state, fields = module.state_dict(keep_vars=True), iter(fields)
        known: dict[int, Any] = {}
        for name, tensor in state.items():
            # Indices and masks of infinities are part of the design, and not of the weights.
            is_weights = tensor.is_floating_point() and bool(tensor.isfinite().all())
            if is_weights and id(tensor) not in known:
                known[id(tensor)] = Value(self.steps, self.steps.source(tuple(tensor.shape), name))
        for node, spec in zip(nodes, program.graph_signature.input_specs, strict=False):
            if spec.target is None:
                yield Value(
                    self.steps, self.steps.source(tuple(node.meta["val"].shape), next(fields))
                )
            else:
                tensor = state.get(spec.target, program.constants.get(spec.target))
                yield known[id(tensor)] if id(tensor) in known else tensor.detach()

    def _apply(self, node: Any, args: Any, kwargs: Any) -> Any:
        if node.target is operator.getitem:
            if args[1] >= len(args[0]):
                raise UnsupportedError("a further result of a layer, such as a pooling's indices")
            return args[0][args[1]]
        name = str(node.target).removeprefix("aten.").partition(".")[0]
        leaves: list[Any] = []
        map_aggregate((args, kwargs), leaves.append)
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        if name in ("full_like", "empty_like"):
            return torch.full(args[0].shape, (*args, 0)[1], dtype=node.meta["val"].dtype)
        if name == "bernoulli" and len(args) == 2:
            # This is how dropout of whole channels draws what it keeps.
            ones = Value(self.steps, np.zeros(0, np.int64)).lift(np.ones(args[0].shape))
            return layers.dropout(ones, 1 - args[1]) * args[1]
        if not is_random and not any(isinstance(leaf, Value) for leaf in leaves):
            return node.target(*args, **kwargs)
        if name in MOVES:
            return self._move(node, name, first_value(*leaves), list(args), kwargs)

        def as_array(one: Any) -> Any:
            return one.numpy() if isinstance(one, torch.Tensor) else one

        args, kwargs = map_aggregate((args, kwargs), as_array)
        return self._compute(node, name, list(args), kwargs)

    def _move(self, node: Any, name: str, some: Value, args: list[Any], kwargs: Any) -> Any:
        """Moves the cells' indices as PyTorch would move their numbers."""

        def refuse(one: Any) -> None:
            if isinstance(one, Value):
                raise UnsupportedError(f"`{name}` with indices that depend on the observation")

        def indices(one: Any) -> Any:
            return torch.from_numpy(some.lift(one).cells.astype(np.float64, order="C"))

        for place, given in enumerate(args):
            if place in MOVES[name]:
                args[place] = map_aggregate(given, indices)
            else:
                map_aggregate(given, refuse)
        moved = node.target(*args, **kwargs)
        return map_aggregate(moved, lambda one: some.of(one.numpy().astype(np.int64)))

    def _compute(self, node: Any, name: str, args: list[Any], kwargs: Any) -> Any:
        def dtype(of: Any) -> Any:
            return of.meta["val"].dtype

        if name == "_to_copy":
            if dtype(node) == torch.bool:
                return OPERATORS["ne"](args[0], 0)
            loses_fraction = dtype(node.args[0]).is_floating_point > dtype(node).is_floating_point
            return args[0].function("truncate") if loses_fraction else args[0]
        if name == "_native_batch_norm_legit_no_training":
            mean = self.steps.view(args[3].cells) or {}
            learns = mean.get("tensor") in self.learning_norms
            return [(layers.batch_norm if learns else layers.fixed_batch_norm)(*args)]
        has_mask = name == "scaled_dot_product_attention" and any(node.args[3:4])
        if has_mask and dtype(node.args[3]) == torch.bool:
            args[3] = (args[3] * 1.0 - 1) * HUGE
        if name in _LOGIC and dtype(node) == torch.bool:
            name = _LOGIC[name]
        if name not in OPERATORS:
            raise UnsupportedError(f"the operation `{name}`")
        try:
            return OPERATORS[name](*args, **kwargs)
        except TypeError as error:
            raise UnsupportedError(f"this form of the operation `{name}`") from error
