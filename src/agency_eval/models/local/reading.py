"""Reading prompts, with no token read twice that the last prompt also began with."""

from typing import Any, NamedTuple

import torch
import transformers

from agency_eval.models.local.chat import Prompt, common_start

_TOKENS_A_PASS = 512  # Bounds the memory that a long prompt needs.
# Less than this in common, beyond the system message, is an accident.
_FEWEST_SHARED = 24


class Reading(NamedTuple):
    """A model's state after some tokens."""

    tokens: list[int]
    cache: Any
    logits: torch.Tensor
    """Those of the next token."""


class Reader:
    def __init__(self, model: Any) -> None:
        self._model = model
        layers = transformers.DynamicCache(config=model.config).layers
        self.can_share = all(type(layer) is transformers.DynamicLayer for layer in layers)
        """False for a sliding window or a recurrent state, which can't be cut back or padded."""
        self._stem: Reading | None = None
        self._last: Reading | None = None

    def read(self, prompt: Prompt) -> Reading:
        """Read a prompt into a cache of its own."""
        if not self.can_share:
            return self._go_on(self._start(None, 0), prompt.tokens)
        shared, start, self._last = self.shared(prompt), self._last, None
        if not shared and prompt.stem:
            # Always read by itself, so that rounding doesn't depend on which prompt came first.
            if self._stem is None or self._stem.tokens != prompt.tokens[: prompt.stem]:
                self._stem = self._go_on(self._start(None, 0), prompt.tokens[: prompt.stem])
            shared, start = prompt.stem, self._stem
        cache = self._start(start, shared)
        del start  # Or two long prompts would be held at once.
        self._last = self._go_on(cache, prompt.tokens)
        return self._last

    def shared(self, prompt: Prompt) -> int:
        """Count the tokens of a prompt that the last one would save reading."""
        shared = common_start(self._last.tokens, prompt.tokens[:-1]) if self._last else 0
        return shared if shared >= prompt.stem + _FEWEST_SHARED else 0

    def stacked(self, readings: list[Reading]) -> tuple[Any, torch.Tensor]:
        """Move readings into one cache, padded on the left. Return it and its attention mask."""
        lengths = torch.tensor([len(r.tokens) for r in readings], device=self._model.device)
        longest = int(lengths.max())
        mask = torch.arange(longest, 0, -1, device=lengths.device) <= lengths[:, None]
        if len(readings) == 1:
            return readings[0].cache, mask
        if any(reading is self._last for reading in readings):
            self._last = None

        def padded(states: list[torch.Tensor]) -> torch.Tensor:
            pad = torch.nn.functional.pad
            return torch.cat([pad(state, (0, 0, longest - state.shape[2], 0)) for state in states])

        cache = self._start(None, 0)
        for layer in cache.layers:
            old = [reading.cache.layers.pop(0) for reading in readings]
            _fill(layer, padded([each.keys for each in old]), padded([each.values for each in old]))
        return cache, mask

    def _start(self, reading: Reading | None, tokens: int) -> Any:
        """Make a new cache that holds the first tokens of a reading."""
        cache = transformers.DynamicCache(config=self._model.config)
        if reading and tokens:
            for layer, old in zip(cache.layers, reading.cache.layers, strict=True):
                _fill(layer, old.keys[:, :, :tokens], old.values[:, :, :tokens])
        return cache

    def _go_on(self, cache: Any, tokens: list[int]) -> Reading:
        known = cache.get_seq_length() if self.can_share else 0
        for begin in range(known, len(tokens), _TOKENS_A_PASS):
            part = torch.tensor([tokens[begin : begin + _TOKENS_A_PASS]], device=self._model.device)
            logits = self._model(part, cache=cache, use_cache=True, logits_to_keep=1).logits
        return Reading(tokens, cache, logits[0, -1])


def _fill(layer: Any, keys: torch.Tensor, values: torch.Tensor) -> None:
    """Give an empty layer its states, without the copy that `update` would make."""
    layer.lazy_initialization(keys, values)
    layer.keys, layer.values = keys, values
