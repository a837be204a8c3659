"""Choosing the device and the arithmetic for a local model."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

_BLOCK_ELEMENTS = 2**21


def choose_device() -> tuple[str, torch.dtype]:
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "cuda", torch.bfloat16 if native else torch.float16
    if torch.backends.mps.is_available():
        return "mps", torch.float16
    return "cpu", torch.bfloat16


def cpu_has_bfloat16() -> bool:
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def compute_in_float32(model: Any) -> None:
    """Keep the big matrices in bfloat16, and do all arithmetic in float32.

    Without bfloat16 instructions, bfloat16 products are six times slower than float32 ones, while
    float32 weights take twice the memory. This has the speed of one and the size of the other.
    """
    scratch = torch.empty(_BLOCK_ELEMENTS)
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child) is torch.nn.Linear:
                setattr(module, name, _WideningLinear(child, scratch))
        if isinstance(module, torch.nn.Embedding):
            module.register_forward_hook(lambda _module, _args, output: output.float())
        elif type(module) is not torch.nn.Linear:
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.float()


class _WideningLinear(torch.nn.Module):
    """Widens its weights a block at a time, into a buffer small enough to stay in the cache."""

    def __init__(self, linear: torch.nn.Linear, scratch: torch.Tensor) -> None:
        super().__init__()
        self._weight = linear.weight.data
        self._bias = None if linear.bias is None else linear.bias.data.float()
        self._scratch = scratch
        self.exact = True

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        if self.exact:
            outputs = rows.new_empty(len(self._weight), len(rows))
            step = _BLOCK_ELEMENTS // rows.shape[1]
            for block, out in zip(self._weight.split(step), outputs.split(step), strict=True):
                torch.mm(
                    self._scratch[: block.numel()].view_as(block).copy_(block), rows.T, out=out
                )
            outputs = outputs.T.contiguous()
        else:
            outputs = torch.nn.functional.linear(rows.bfloat16(), self._weight).float()
        if self._bias is not None:
            outputs += self._bias
        return outputs.view(*inputs.shape[:-1], -1)


@contextlib.contextmanager
def token_by_token(model: Any) -> Iterator[None]:
    """Compute in bfloat16 for a while, as one token is bound by memory and not arithmetic."""
    layers = [module for module in model.modules() if isinstance(module, _WideningLinear)]
    for layer in layers:
        layer.exact = False
    try:
        yield
    finally:
        for layer in layers:
            layer.exact = True
