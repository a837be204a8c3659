"""The one retry policy, for every provider."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from agency_eval.core.limits import LONGEST_WAIT
from agency_eval.core.messages import notice
from agency_eval.models.protocol import CallError, RejectedError, StopError, TransientError

T = TypeVar("T")

MAX_ATTEMPTS = 8
FIRST_WAIT = 0.25
_jitter = random.SystemRandom()


class Retries:
    """Retries a job's calls, and stops the job when the service seems to be down."""

    def __init__(self, name: str, concurrency: int) -> None:
        self._name = name
        # More than all the calls that can be waiting at one time, so a few bad inputs can't do it.
        self._patience = max(48, 7 * concurrency)
        self._successes = 0
        self._failures_in_a_row = 0
        self._told = False

    async def run(self, attempt: Callable[[], Awaitable[T]]) -> T:
        failures, successes_before = 0, self._successes
        while True:
            try:
                result = await attempt()
            except RejectedError as error:
                raise self._give_up(str(error)) from None
            except TransientError as error:
                # Waiting one's turn behind calls that succeed is not failing.
                is_queueing = error.overloaded and self._successes > successes_before
                failures += not (is_queueing and failures >= MAX_ATTEMPTS // 2)
                successes_before = self._successes
                if failures == MAX_ATTEMPTS:
                    raise self._give_up(f"{error}, after {MAX_ATTEMPTS} attempts") from None
                await self._wait(error, failures)
            else:
                self._successes += 1
                self._failures_in_a_row = 0
                return result

    async def _wait(self, error: TransientError, failures: int) -> None:
        if error.wait is None or not error.wait >= 0:
            seconds = FIRST_WAIT * 2 ** (failures - 1) * _jitter.uniform(0.5, 1)
        elif error.wait > LONGEST_WAIT:
            raise StopError(
                f"{self._name} asks for a wait of {error.wait:.0f} s ({error}). Run it again later."
            )
        elif error.wait == 0 and error.overloaded:
            seconds = 0.01 * 2**failures * _jitter.random()
        else:
            seconds = error.wait * _jitter.uniform(1, 1.1)
        if seconds > 2 and not self._told:
            self._told = True
            notice(f"{self._name}: {error}. Trying again.")
        await asyncio.sleep(seconds)

    def _give_up(self, cause: str) -> CallError | StopError:
        self._failures_in_a_row += 1
        if self._failures_in_a_row < self._patience:
            return CallError(cause)
        return StopError(
            f"{self._name} failed {self._patience} calls in a row ({cause}). "
            "Run the command again once that is fixed; finished calls are not repeated."
        )
