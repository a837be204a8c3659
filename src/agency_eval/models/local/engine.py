"""Running a transformers model, reusing whatever each prompt shares with the one before."""

import itertools
import operator
import re
from typing import Any

import torch
import transformers

from agency_eval.models.local import precision
from agency_eval.models.local.chat import ChatFormat
from agency_eval.models.local.download import model_folder
from agency_eval.models.protocol import CallError, Choices, Reply, Request

_TOKENS_A_PASS = 512  # Bounds the memory that a long prompt needs.
_MAX_SENTENCE_TOKENS = 64
_SENTENCE_END = re.compile(r"""\n|(?<=[^\s.]{2}[.!?])\s|(?<=[.!?]["”'])\s(?=[A-Z])""")

_PARAGRAPH_END = re.compile(r"(?<=[.!?])\n\n")


class Engine:
    def __init__(self, name: str) -> None:
        folder = model_folder(name)
        transformers.logging.disable_progress_bar()
        self._device, dtype = precision.choose_device()
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self._chat = ChatFormat(tokenizer)
        self._model: Any = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=dtype, use_safetensors=True
        )
        self._model.to(self._device)
        if self._device == "cpu" and not precision.cpu_has_bfloat16():
            precision.compute_in_float32(self._model)
        self._context: int = self._model.config.get_text_config().max_position_embeddings
        self._stop_tokens = set(tokenizer.all_special_ids)
        self._cache = transformers.DynamicCache()
        self._cached: list[int] = []

    @torch.inference_mode()
    def choose(self, request: Request, choices: tuple[str, ...]) -> Choices:
        prompt = self._fitting_prompt(request)
        tokens = [self._chat.next_token(request.opening, choice) for choice in choices]
        if len(set(tokens)) < len(tokens):
            raise ValueError(f"its tokenizer starts {choices} with the same token")
        log_probabilities = self._read(prompt).float().log_softmax(-1)[tokens]
        if not log_probabilities.isfinite().all():
            raise CallError("the local model's arithmetic overflowed. Try another model")
        return Choices(dict(zip(choices, log_probabilities.tolist(), strict=True)), len(prompt))

    @torch.inference_mode()
    def write(self, request: Request) -> Reply:
        """Finish the sentence that the request opens, or else write a short message."""
        prompt = self._fitting_prompt(request)
        logits = self._read(prompt)
        written: list[int] = []
        text, ending = "", ""
        stop = _SENTENCE_END if request.opening else _PARAGRAPH_END
        with precision.token_by_token(self._model):
            while (token := int(logits.argmax())) not in self._stop_tokens:
                written.append(token)
                text, *beyond = stop.split(self._chat.decode(written).lstrip(), 1)
                if beyond or len(written) == _MAX_SENTENCE_TOKENS:
                    ending = "" if beyond else "…"
                    break
                # Its keys and values are rounded, so `_cached` never claims them for reuse.
                logits = self._forward([token])
        return Reply(text + ending, len(prompt), len(written), 0.0)

    def _fitting_prompt(self, request: Request) -> list[int]:
        prompt = self._chat.prompt(request)
        if len(prompt) + _MAX_SENTENCE_TOKENS > self._context:
            raise CallError(
                f"the prompt has {len(prompt):,} tokens and the local model takes "
                f"{self._context - _MAX_SENTENCE_TOKENS:,}. Use a judge with a longer context"
            )
        return prompt

    def _read(self, prompt: list[int]) -> torch.Tensor:
        """The logits of the token after `prompt`."""
        shared = sum(itertools.takewhile(bool, map(operator.eq, self._cached, prompt[:-1])))
        if surplus := self._cache.get_seq_length() - shared:
            self._cache.crop(-surplus)
        self._cached = prompt[:shared]
        for start in range(shared, len(prompt), _TOKENS_A_PASS):
            logits = self._forward(prompt[start : start + _TOKENS_A_PASS])
        self._cached = prompt
        return logits

    def _forward(self, tokens: list[int]) -> torch.Tensor:
        output = self._model(
            torch.tensor([tokens], device=self._device),
            cache=self._cache,
            use_cache=True,
            logits_to_keep=1,
        )
        logits: torch.Tensor = output.logits[0, -1]
        return logits
