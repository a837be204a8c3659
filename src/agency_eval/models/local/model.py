"""The local judge, which loads nothing until it is asked something."""

import asyncio
import importlib.util
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from agency_eval.core.errors import InputError
from agency_eval.core.messages import one_line
from agency_eval.models.protocol import CallError, Choices, Reply, Request, StopError

if TYPE_CHECKING:
    from agency_eval.models.local.engine import Engine

T = TypeVar("T")
DEFAULT_LOCAL_MODEL = "HuggingFaceTB/SmolLM3-3B"


class LocalModel:
    """A chat model from the Hugging Face hub or a folder."""

    max_concurrency = 1
    call_timeout = math.inf  # The first call downloads the model, and a thread can't be stopped.

    def __init__(self, model: str = DEFAULT_LOCAL_MODEL) -> None:
        if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            raise InputError(
                "the local judge is not installed. Run `pip install '.[local]'` in a clone of "
                "agency-eval, or set OPENAI_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY."
            )
        self.name = f"local:{model}"
        self._model = os.path.expanduser(model)
        is_path = os.path.isabs(self._model) or model.startswith(".") or os.path.isdir(model)
        if is_path and not Path(self._model, "config.json").is_file():
            raise InputError(f"{model}: no config.json there. Name a folder that holds a model.")
        # Retraining into the same folder makes another judge, whose answers aren't cached.
        files = sorted(Path(self._model).resolve().glob("*.*")) if is_path else []
        self.identity = [(str(file), file.stat().st_mtime_ns) for file in files]
        self._engine: Engine | None = None
        self._thread = ThreadPoolExecutor(1)

    def price(self, input_tokens: int, output_tokens: int) -> float:
        return 0.0

    async def choose(self, request: Request, choices: tuple[str, ...]) -> Choices:
        return await self._run(lambda engine: engine.choose(request, choices))

    async def reply(self, request: Request) -> Reply:
        return await self._run(lambda engine: engine.write(request))

    async def _run(self, work: "Callable[[Engine], T]") -> T:
        def on_thread() -> T:
            try:
                from agency_eval.models.local.engine import Engine

                self._engine = self._engine or Engine(self._model)
                return work(self._engine)
            except CallError:
                raise
            except Exception as error:
                raise StopError(
                    f"{self.name} can't be run: {one_line(str(error), 300)} "
                    "Check its name, the network and the free memory, or choose another --judge."
                ) from error

        return await asyncio.wrap_future(self._thread.submit(on_thread))
