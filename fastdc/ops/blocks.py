"""Bounds the memory of torch's path by working on a block of rows at a time."""

from collections.abc import Callable, Sequence

from torch import Tensor

# Numbers in one temporary: a CPU wants them in cache, a GPU wants few launches.
CPU_BLOCK = 1 << 17
GPU_BLOCK = 1 << 24

# Results with a row for each input row, and results that are sums over the rows.
Results = tuple[Sequence[Tensor], Sequence[Tensor]]


def by_row_blocks(compute: Callable[..., Results], width: int, *inputs: Tensor) -> Results:
    """`compute(*inputs)`, put together from blocks of rows. Its temporaries hold `width` numbers a row."""
    n = inputs[0].shape[0]
    step = max(1, (CPU_BLOCK if inputs[0].is_cpu else GPU_BLOCK) // width)
    if n <= step:
        return compute(*inputs)
    for start in range(0, n, step):
        rows, sums = compute(*(tensor[start : start + step] for tensor in inputs))
        if start == 0:
            outputs = [part.new_empty((n, *part.shape[1:])) for part in rows]
            totals = [part.double() for part in sums]  # so that rounding does not grow with n
        else:
            for total, part in zip(totals, sums, strict=True):
                total += part
        for output, part in zip(outputs, rows, strict=True):
            output[start : start + step] = part
    return outputs, [total.to(part.dtype) for total, part in zip(totals, sums, strict=True)]
