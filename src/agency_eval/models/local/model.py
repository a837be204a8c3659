"""The local judge, which loads nothing until it is asked something."""

import asyncio
import contextlib
import importlib.util
import math
import os
import queue
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agency_eval.core.errors import InputError
from agency_eval.core.messages import one_line
from agency_eval.models.protocol import Choices, Reply, Request, StopError

if TYPE_CHECKING:
    from agency_eval.models.local.engine import Engine

DEFAULT_LOCAL_MODEL = "HuggingFaceTB/SmolLM3-3B"
# This model leans to the response shown first, above all when both are right. When it favours
# the second by this much, the other order changes the winner about one time in fifty.
_SURE_LOG_ODDS = {DEFAULT_LOCAL_MODEL: 2.5}
_SECONDS_FOR_A_NEXT_CALL = 0.1


class LocalModel:
    """A chat model from the Hugging Face hub or a folder."""

    max_concurrency = 8  # So that this many replies can be written at once.
    call_timeout = math.inf  # The first call downloads the model, and a thread can't be stopped.

    def __init__(self, model: str = DEFAULT_LOCAL_MODEL) -> None:
        if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            raise InputError(
                "the local judge is not installed. Run `pip install '.[local]'` in a clone of "
                "agency-eval, or set OPENAI_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY."
            )
        self.name = f"local:{model}"
        self.sure_log_odds = _SURE_LOG_ODDS.get(model)
        self._model = os.path.expanduser(model)
        is_path = os.path.isabs(self._model) or model.startswith(".") or os.path.isdir(model)
        if is_path and not Path(self._model, "config.json").is_file():
            raise InputError(f"{model}: no config.json there. Name a folder that holds a model.")
        # Retraining into the same folder makes another judge, whose answers aren't cached.
        files = sorted(Path(self._model).resolve().glob("*.*")) if is_path else []
        self.identity = [(str(file), file.stat().st_mtime_ns) for file in files]
        self._engine: Engine | None = None
        self._arrived: queue.SimpleQueue[tuple[Request, tuple[str, ...], Future[Any]]]
        self._arrived = queue.SimpleQueue()
        self._thread = ThreadPoolExecutor(1)

    def price(self, input_tokens: int, output_tokens: int) -> float:
        return 0.0

    async def choose(self, request: Request, choices: tuple[str, ...]) -> Choices:
        chosen: Choices = await self._call(request, choices)
        return chosen

    async def reply(self, request: Request) -> Reply:
        reply: Reply = await self._call(request, ())
        return reply

    def _call(self, request: Request, choices: tuple[str, ...]) -> asyncio.Future[Any]:
        answer: Future[Any] = Future()
        self._arrived.put((request, choices, answer))
        self._thread.submit(self._serve)
        return asyncio.wrap_future(answer)

    def _serve(self) -> None:
        """Answer calls until none is left. If the model fails, so do all that wait for it."""
        taken: list[Future[Any]] = []
        try:
            if not self._arrived.empty():
                from agency_eval.models.local.engine import Engine

                self._engine = self._engine or Engine(self._model)
                self._work(self._engine, taken)
        except Exception as error:
            self._engine = None
            failure = StopError(
                f"{self.name} can't be run: {one_line(str(error), 300)} "
                "Check its name, the network and the free memory, or choose another --judge."
            )
            failure.__cause__ = error
            while not self._arrived.empty():
                taken.append(self._arrived.get()[-1])
            for answer in taken:
                with contextlib.suppress(InvalidStateError):
                    answer.set_exception(failure)

    def _work(self, engine: "Engine", taken: list[Future[Any]]) -> None:
        wait = 0.0
        while True:
            with contextlib.suppress(queue.Empty):
                while True:
                    request, choices, answer = self._arrived.get(timeout=wait)
                    taken[:], wait = [answer, *(other for other in taken if not other.done())], 0
                    engine.accept(request, choices, answer)
            if not engine.has_calls_to_read:
                return engine.write()
            # An answer often leads to a call that goes on from the same prompt.
            has_answered = engine.read_next()
            wait = _SECONDS_FOR_A_NEXT_CALL if has_answered or not engine.has_calls_to_read else 0
