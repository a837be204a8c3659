"""Writing several short replies at once, as one token at a time is bound by memory's speed."""

import re
from typing import Any

import torch

from agency_eval.models.local.chat import ChatFormat

MAX_TOKENS = 64
_SENTENCE_END = re.compile(r"""\n|(?<=[^\s.]{2}[.!?])\s|(?<=[.!?]["”'])\s(?=[A-Z])""")
_PARAGRAPH_END = re.compile(r"(?<=[.!?])\n\n")


class Draft:
    """A reply that finishes the sentence that its request opens, or else is a short message."""

    def __init__(self, chat: ChatFormat, has_opening: bool) -> None:
        self._chat = chat
        self._end = _SENTENCE_END if has_opening else _PARAGRAPH_END
        self.tokens: list[int] = []
        self.text = ""

    def take(self, token: int) -> bool:
        """Add a token, and say whether the reply goes on."""
        if token in self._chat.stop_tokens:
            return False
        self.tokens.append(token)
        self.text, *beyond = self._end.split(self._chat.decode(self.tokens).lstrip(), 1)
        if len(self.tokens) == MAX_TOKENS and not beyond:
            self.text += "…"
        return len(self.tokens) < MAX_TOKENS and not beyond


def write(
    model: Any, drafts: list[Draft], logits: torch.Tensor, cache: Any, mask: torch.Tensor
) -> None:
    """Finish the drafts, each of which has a row of `logits`, `cache` and `mask`."""
    while True:
        tokens = logits.argmax(-1)
        rows = [row for row, token in enumerate(tokens.tolist()) if drafts[row].take(token)]
        if not rows:
            return
        if len(rows) < len(drafts):
            drafts, tokens, mask = [drafts[row] for row in rows], tokens[rows], mask[rows]
            cache.batch_select_indices(torch.tensor(rows, device=mask.device))
        positions = mask.sum(1, keepdim=True)
        mask = torch.nn.functional.pad(mask, (0, 1), value=True)
        logits = model(
            tokens[:, None],
            attention_mask=mask,
            position_ids=positions,
            cache=cache,
            use_cache=True,
        ).logits[:, -1]
