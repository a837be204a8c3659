"""Answering the calls that wait for a local model, in the order that takes the least work."""

from concurrent.futures import Future
from typing import Any, NamedTuple

import torch
import transformers

from agency_eval.models.local import writing
from agency_eval.models.local.chat import ChatFormat, Prompt
from agency_eval.models.local.download import model_folder
from agency_eval.models.local.loading import load_model
from agency_eval.models.local.reading import Reader, Reading
from agency_eval.models.protocol import CallError, Choices, Reply, Request

# Bounds the memory of the replies that are written together, with their prompts and padding.
_TOKENS_A_BATCH = 2800


class _Call(NamedTuple):
    request: Request
    prompt: Prompt
    choices: tuple[str, ...]
    answer: Future[Any]


class Engine:
    """A loaded model and its calls. Use it from one thread."""

    def __init__(self, name: str) -> None:
        folder = model_folder(name)
        self._chat = ChatFormat(transformers.AutoTokenizer.from_pretrained(folder))
        self._model = load_model(folder)
        self._reader = Reader(self._model)
        context = getattr(self._model.config.get_text_config(), "max_position_embeddings", 2**20)
        self._longest_prompt: int = context - writing.MAX_TOKENS
        self._waiting: list[_Call] = []
        self._unwritten: list[tuple[_Call, Reading]] = []

    def accept(self, request: Request, choices: tuple[str, ...], answer: Future[Any]) -> None:
        """Take a call. Its answer is `Choices` if it has any, and otherwise a `Reply`."""
        prompt = self._chat.prompt(request)
        if len(prompt.tokens) <= self._longest_prompt:
            self._waiting.append(_Call(request, prompt, choices, answer))
        elif answer.set_running_or_notify_cancel():
            answer.set_exception(
                CallError(
                    f"the prompt has {len(prompt.tokens):,} tokens and the local model takes "
                    f"{self._longest_prompt:,}. Use a judge with a longer context"
                )
            )

    @property
    def has_calls_to_read(self) -> bool:
        return bool(self._waiting)

    @torch.inference_mode()
    def read_next(self) -> bool:
        """Read the prompt that shares most with the last. Say whether that answered its call."""
        call = max(self._waiting, key=lambda call: self._reader.shared(call.prompt))
        self._waiting.remove(call)
        if call.answer.cancelled():
            return False
        if call.choices:
            self._choose(call)
            return True
        lengths = [len(c.prompt.tokens) for c in (call, *(c for c, _ in self._unwritten))]
        if len(lengths) * max(lengths) > _TOKENS_A_BATCH or not self._reader.can_share:
            self.write()
        self._unwritten.append((call, self._reader.read(call.prompt)))
        return False

    @torch.inference_mode()
    def write(self) -> None:
        """Write the replies whose prompts have been read."""
        calls, readings = [], []
        while self._unwritten:
            call, reading = self._unwritten.pop()
            if call.answer.set_running_or_notify_cancel():
                calls.append(call)
                readings.append(reading)
        if not calls:
            return
        drafts = [writing.Draft(self._chat, bool(call.request.opening)) for call in calls]
        logits = torch.stack([reading.logits for reading in readings])
        writing.write(self._model, drafts, logits, *self._reader.stacked(readings))
        for call, draft in zip(calls, drafts, strict=True):
            reply = Reply(draft.text, len(call.prompt.tokens), len(draft.tokens), 0.0)
            call.answer.set_result(reply)

    def _choose(self, call: _Call) -> None:
        tokens = [self._chat.next_token(call.request.opening, choice) for choice in call.choices]
        if len(set(tokens)) < len(tokens):
            raise ValueError(f"its tokenizer starts {call.choices} with the same token")
        found = self._reader.read(call.prompt).logits.float().log_softmax(-1)[tokens]
        if not call.answer.set_running_or_notify_cancel():
            return
        if found.isfinite().all():
            log_probabilities = dict(zip(call.choices, found.tolist(), strict=True))
            call.answer.set_result(Choices(log_probabilities, len(call.prompt.tokens)))
        else:
            overflow = "the local model's arithmetic overflowed. Try another model"
            call.answer.set_exception(CallError(overflow))
