"""A copy of some weights, to which a write must fail, as it would not reach the model."""

from typing import Any

import torch

_WRITES = ("__set__", "__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__")


class ReadOnlyTensor(torch.Tensor):  # type: ignore[misc]  # PyTorch's types are not checked
    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        first = args[0] if args else kwargs.get("tensor")
        writes = name in _WRITES or (name.endswith("_") and not name.endswith("__"))
        if (writes and isinstance(first, cls)) or isinstance(kwargs.get("out"), cls):
            raise RuntimeError(
                "a policy's parameters are copies: change weights with `load_state_dict`, and freeze "
                "them in the feature extractor's class"
            )
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **kwargs)
            if isinstance(first, cls) and isinstance(result, torch.Tensor):
                is_view = result.untyped_storage().data_ptr() == first.untyped_storage().data_ptr()
                return result.as_subclass(cls) if is_view else result
        return result
