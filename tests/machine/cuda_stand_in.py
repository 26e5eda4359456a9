"""A strict stand-in for CUDA. Tensors stay on the CPU, but their storages are marked with a GPU's number.

It refuses what a GPU refuses, and what would not repeat there under deterministic algorithms, and it counts
the moments at which the host would wait. It cannot see inside autograd's backward pass.
"""

import sys
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CPU = torch.device("cpu")
READS = {"item", "tolist", "equal", "allclose", "__bool__", "__int__", "__float__", "__index__", "__format__"}
SIZED_BY_VALUES = {"nonzero", "unique", "unique_consecutive", "bincount", "masked_select", "argwhere"}
CHECKED_ON_THE_HOST = {"linalg_eigh", "linalg_solve", "linalg_cholesky", "linalg_svd", "linalg_inv"}
INDEXING = {"__getitem__", "__setitem__"}


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.place = torch.device(device)

    @property
    def device(self):
        return self.place


def storage(tensor):
    return (tensor if tensor.layout == torch.strided else tensor.values()).untyped_storage()


def place(tensor):
    with torch._C.DisableTorchFunction():
        return CPU if tensor.layout == torch.sparse_coo else getattr(storage(tensor), "place", CPU)


class StandIn(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = Counter()  # by the line of fastdc that caused them
        self.used = set()
        self.current = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__":
            return self.attribute(function, args[0])
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if name in ("to", "cpu", "cuda"):
            return self.moved(name, args, kwargs)
        if name == "pin_memory":
            return args[0].clone()
        if name in ("device", "_parse_to", "__set__"):
            return function(*args, **kwargs)
        gpus = {place(tensor) for tensor in tensors} - {CPU}
        target = next(iter(gpus), CPU)
        if kwargs.get("device") is not None:
            target, kwargs["device"] = self.resolved(kwargs["device"]), "cpu"
            if name in ("as_tensor", "asarray", "tensor"):
                return self.sent(function(*args, **kwargs), target, must_copy=False)
        elif name == "copy_":
            if (target := place(args[0])) != place(args[1]):
                self.wait()
        elif gpus:
            self.check_together(name, args, tensors, gpus)
        if (generator := kwargs.get("generator")) is not None and generator.device.type != target.type:
            raise RuntimeError(f"{name} on {target} got a generator on {generator.device}")
        if target == CPU:
            return function(*args, **kwargs)
        self.check_allowed(name, args, kwargs)
        result = function(*args, **kwargs)
        if name == "numpy":
            return result.copy()
        return result if name == "__setitem__" else self.marked(result, target)

    def attribute(self, getter, tensor):
        name, where = getattr(getter.__self__, "__name__", ""), place(tensor)
        if where == CPU:
            return getter(tensor)
        known = {"device": where, "is_cuda": True, "is_cpu": False}
        return known[name] if name in known else self.marked(getter(tensor), where)

    def moved(self, name, args, kwargs):
        tensor, *rest = args
        target = {"cpu": CPU, "cuda": self.resolved("cuda")}.get(name, place(tensor))
        dtype = kwargs.get("dtype", tensor.dtype)
        for value in [*rest, kwargs.get("device")]:
            if isinstance(value, Tensor):
                target, dtype = place(value), value.dtype
            elif isinstance(value, torch.dtype):
                dtype = value
            elif value is not None:
                target = self.resolved(value)
        converted = self.marked(tensor.to(dtype), place(tensor))
        return self.sent(converted, target, kwargs.get("copy", False), kwargs.get("non_blocking", False))

    def sent(self, tensor, target, must_copy, non_blocking=False):
        if place(tensor) == target and not must_copy:
            return tensor
        if place(tensor) != target and not non_blocking:
            self.wait()
        return self.marked(tensor.clone(), target)

    def check_together(self, name, args, tensors, gpus):
        strays = [tensor for tensor in tensors if place(tensor) == CPU and tensor.ndim > 0]
        if name in INDEXING:  # an index may be on the CPU, and a slice may be filled from any device
            indices = [leaf for leaf in tree_leaves(args[1]) if isinstance(leaf, Tensor)]
            if not indices:
                if len({place(tensor) for tensor in tensors}) > 1:
                    self.wait()
                return
            if any(index.dtype == torch.bool or index.ndim == 0 or place(index) == CPU for index in indices):
                self.wait()
            if place(args[0]) != CPU:
                strays = [tensor for tensor in strays if not any(tensor is index for index in indices)]
        if strays or len(gpus) > 1:
            raise RuntimeError(f"{name} expected all tensors to be on the same device")

    def check_allowed(self, name, args, kwargs):
        if name == "__array__" or (name == "numpy" and not kwargs.get("force")):
            raise TypeError("can't convert a CUDA tensor to NumPy")
        has_more = len(args) + len(kwargs) > 1
        if (name in ("median", "bincount") and has_more and "minlength" not in kwargs) or (
            name == "cumsum" and args[0].is_floating_point()
        ):
            raise RuntimeError(f"this {name} is not deterministic on CUDA")
        is_ragged = (
            name == "repeat_interleave" and isinstance(args[-1], Tensor) and "output_size" not in kwargs
        )
        if is_ragged or name in READS | SIZED_BY_VALUES | CHECKED_ON_THE_HOST | {"numpy"}:
            self.wait()

    def marked(self, result, target):
        def mark(value):
            if isinstance(value, Tensor) and target != CPU:
                storage(value).place = target
                self.used.add(target)

        tree_map(mark, result)
        return result

    def resolved(self, device):
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        return torch.device("cuda", self.current) if device == torch.device("cuda") else device

    def wait(self):
        frame = sys._getframe()
        while frame.f_back and not frame.f_globals["__name__"].startswith("fastdc"):
            frame = frame.f_back
        self.waits[f"{frame.f_globals['__name__']}:{frame.f_lineno}"] += 1


@contextmanager
def gpus(count=2, free_bytes=1e11):
    """Older cards, so that torch's own ops run and not the kernels."""
    stand_in = StandIn()
    cuda = {
        "is_available": lambda: True,
        "device_count": lambda: count,
        "current_device": lambda: stand_in.current,
        "set_device": lambda device: setattr(stand_in, "current", stand_in.resolved(device).index),
        "get_device_capability": lambda device=None: (7, 5),
        "mem_get_info": lambda device=None: (free_bytes, 1e11),
        "memory_reserved": lambda device=None: 0,
        "memory_allocated": lambda device=None: 0,
    }
    with mock.patch.multiple(torch.cuda, **cuda), mock.patch("torch.Generator", Generator), stand_in:
        yield stand_in
