"""The matrix products of a local model on a CPU. Each takes and returns float32."""

import functools
import math

import torch

# Weights are converted in blocks that stay in the processor's cache.
_BLOCK_ELEMENTS = 2**19
_MIXED_CHANNELS = 32
# Weights get 7 bits, since AVX2 adds two products in 16 bits, which 8 would overflow.
_LARGEST_WEIGHT = 63
_LARGEST_INPUT = 127
_INPUT_ZERO = 128


class Int8Product:
    """Multiplies in 8-bit integers on x86, with oneDNN, in half the time and half the memory.

    Each row of the weights and each token has its own scale. A few channels of a language model
    are far larger than the rest, and would set that scale. So both sides are first turned by the
    same rotation, which spreads those channels out and leaves the product as it was.
    """

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        self._rotation = _hadamard(math.gcd(weight.shape[1], _MIXED_CHANNELS))
        self._bias = None if bias is None else bias.data.float()
        integers, scales = torch.empty_like(weight, dtype=torch.int8), []
        for block, out in zip(_blocks(weight), _blocks(integers), strict=True):
            scaled, scale = self._scaled(block.float(), _LARGEST_WEIGHT)
            out.copy_(scaled.round_())
            scales.append(scale)
        self._weight = (
            torch.ops.onednn.qlinear_prepack(integers, None),
            torch.cat(scales).flatten(),
            torch.zeros(len(weight), dtype=torch.long),
        )

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        scaled, scale = self._scaled(inputs.reshape(-1, inputs.shape[-1]), _LARGEST_INPUT)
        integers = scaled.add_(_INPUT_ZERO + 0.5).to(torch.uint8)
        outputs: torch.Tensor = torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, _INPUT_ZERO, *self._weight, None, 1.0, 0, torch.float32, "none", [], ""
        ).mul_(scale)
        if self._bias is not None:
            outputs += self._bias
        return outputs.view(*inputs.shape[:-1], -1)

    def _scaled(self, rows: torch.Tensor, largest: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Rotate each row and scale it to within `largest`. Return it and its scale."""
        turned = (rows.reshape(-1, len(self._rotation)) @ self._rotation).view(rows.shape)
        peak = torch.maximum(turned.amax(1, keepdim=True), turned.amin(1, keepdim=True).neg_())
        scale = peak.clamp_min_(1e-20).div_(largest)
        return turned.div_(scale), scale


class WideningProduct:
    """Keeps the weights in bfloat16, and widens a block at a time. It suits any CPU."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        self._blocks = _blocks(weight)
        self._bias = 0.0 if bias is None else bias.data.float()

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.cat([inputs @ block.float().T for block in self._blocks], -1) + self._bias


def _blocks(matrix: torch.Tensor) -> list[torch.Tensor]:
    return list(matrix.split(_BLOCK_ELEMENTS // matrix.shape[1]))


@functools.cache
def _hadamard(size: int) -> torch.Tensor:
    """Make the rotation that mixes `size` channels evenly, for a power of two."""
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), _hadamard(size // 2)) / math.sqrt(2)
