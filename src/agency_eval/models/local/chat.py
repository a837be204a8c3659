"""Turning a request into tokens, so that users' text can never become a control token."""

import itertools
import operator
from typing import Any, NamedTuple

from agency_eval.models.protocol import Request


class Prompt(NamedTuple):
    tokens: list[int]
    stem: int
    """How many of them come before the user's message."""


class ChatFormat:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self.stop_tokens = frozenset(tokenizer.all_special_ids)
        # Some templates state today's date, which would change verdicts from day to day.
        self._template = tokenizer.get_chat_template().replace("strftime_now(", '"unknown".format(')

    def prompt(self, request: Request) -> Prompt:
        tokens = self._templated(request) + self._encode(request.opening)
        bare = self._templated(Request(system=request.system, user=""))
        return Prompt(tokens, common_start(tokens[:-1], bare))

    def next_token(self, opening: str, choice: str) -> int:
        """The first token of `choice` when it follows `opening`."""
        before, after = self._encode(opening), self._encode(opening + choice)
        if after[: len(before)] != before or len(after) == len(before):
            raise ValueError(f"its tokenizer joins {choice!r} to the text before it.")
        return after[len(before)]

    def decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False))

    def _templated(self, request: Request) -> list[int]:
        tokens: list[int] = self._tokenizer.apply_chat_template(
            request.messages,
            chat_template=self._template,
            add_generation_prompt=True,
            enable_thinking=False,
            sanitize_control_tokens=True,
            return_dict=False,
            tokenizer_kwargs={"verbose": False},
        )
        return tokens

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))


def common_start(one: list[int], other: list[int]) -> int:
    """Count the tokens with which two prompts both begin."""
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))
