"""The gateway of one job. It runs in a thread of its own, and any thread may use it."""

import asyncio
import contextlib
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Coroutine, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from agency_eval.core.prices import preload
from agency_eval.gateway.certificates import Authority, write_trust
from agency_eval.gateway.hosts import ModelHosts
from agency_eval.gateway.metering import Limits, Meter
from agency_eval.gateway.pricing import OwnPrices
from agency_eval.gateway.proxy import Proxy
from agency_eval.gateway.services import ServiceState
from agency_eval.gateway.sharing import SharedReplies, read_replies, write_replies
from agency_eval.gateway.tickets import Report, Sharing, Ticket
from agency_eval.gateway.trials import Job, TrialState, Version
from agency_eval.gateway.upstream import Upstream
from agency_eval.gateway.variables import ProxyVariables
from agency_eval.worlds.scratch import removed_at_the_end

T = TypeVar("T")
_BACKLOG = 1024


class Passage:
    """One trial's use of the gateway."""

    def __init__(self, ticket: Ticket, state: TrialState) -> None:
        self.ticket = ticket
        self._state = state

    @property
    def report(self) -> Report:
        """What was seen, once the ticket has been handed in."""
        return self._state.report

    def store_replies(self, path: Path) -> None:
        """Keep the trial's replies, if it had any, for the versions that run it later."""
        if self._state.replies:
            write_replies(path, self._state.replies)


class Gateway:
    """Passes, records, meters and shares the model calls of a job's trials.

    `variables` are those that the agents would have had, which name their proxy and their hosts.
    """

    def __init__(
        self,
        variables: Mapping[str, str],
        *,
        model_hosts: Sequence[str] = (),
        prices: OwnPrices | None = None,
    ) -> None:
        hosts, upstream = ModelHosts(model_hosts, variables), Upstream(variables)
        self._variables = ProxyVariables(hosts, upstream)
        self._job = Job(prices or {})
        self._versions: dict[Hashable, Version] = defaultdict(Version)
        self._services: dict[Hashable, ServiceState] = {}
        self._shared: dict[str, SharedReplies] = {}
        self._sharers: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._is_closed = False
        authority = Authority()
        self._proxy = Proxy(authority, hosts, upstream)
        # Not in a scratch folder, which trials can't see.
        folder = Path(tempfile.mkdtemp(prefix="agency-eval-trust-"), "authorities")
        folder.mkdir()
        self._stack = contextlib.ExitStack()
        self._stack.enter_context(removed_at_the_end(str(folder)))
        self.trust = write_trust(authority, folder, variables)
        """The variables by which a process trusts the gateway. Some libraries read them early."""
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="gateway", daemon=True)
        self._thread.start()
        self._server = self._call(self._listen())
        if model_hosts or any(name.endswith("_API_KEY") for name in variables):
            # The price list takes a while to load, which would count as the first trial's time.
            threading.Thread(target=preload).start()
        self._port: int = self._server.sockets[0].getsockname()[1]

    def admit_service(self, version: Hashable) -> dict[str, str]:
        """Return the variables for a version's service, whose calls are then its trials'."""
        service = self._services[version] = ServiceState(self._job, self._versions[version])
        self._proxy.by_secret[service.secret] = service
        return self._variables_for(service)

    @contextlib.contextmanager
    def passage(
        self, version: Hashable = None, sharing: Sharing | None = None, meter: Meter | None = None
    ) -> Iterator[Passage]:
        """Let one trial through. Its replies stay at hand until the block ends."""
        with self._shared_replies(sharing) as shared:
            earlier = read_replies(sharing.own) if sharing and sharing.own else []
            had_before = {reply.id for reply in earlier}
            trial = TrialState(
                self._job, meter or Meter(Limits()), self._versions[version], shared, had_before
            )
            self._proxy.by_secret[trial.secret] = self._proxy.by_token[trial.token] = trial
            service = self._services.get(version)
            if service:
                service.trials.add(trial)
                trial.before_end = service.let_go
            variables = {} if service else self._variables_for(trial)
            try:
                yield Passage(Ticket(variables, self._port, trial.token), trial)
            finally:
                del self._proxy.by_secret[trial.secret], self._proxy.by_token[trial.token]
                with self._lock:
                    if not (trial.is_over or self._is_closed):
                        self._call(trial.end())
                if service:
                    service.trials.discard(trial)

    def close(self) -> None:
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
        self._call(self._shut_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._stack.close()

    @contextlib.contextmanager
    def _shared_replies(self, sharing: Sharing | None) -> Iterator[SharedReplies | None]:
        if sharing is None:
            yield None
            return
        with self._lock:
            shared = self._shared.setdefault(sharing.key, SharedReplies())
            self._sharers[sharing.key] += 1
        try:
            # Only now, since a trial that ends stores its replies before it lets go of them.
            stored = [reply for path in sharing.others for reply in read_replies(path)]
            with self._lock:
                if stored and not self._is_closed:
                    self._loop.call_soon_threadsafe(shared.add, stored)
            yield shared
        finally:
            with self._lock:
                self._sharers[sharing.key] -= 1
                if not self._sharers[sharing.key]:
                    del self._sharers[sharing.key], self._shared[sharing.key]

    def _variables_for(self, client: TrialState) -> dict[str, str]:
        url = f"http://trial:{client.secret}@127.0.0.1:{self._port}"
        return self.trust | self._variables.leading_to(url)

    async def _listen(self) -> asyncio.Server:
        return await asyncio.start_server(self._proxy.serve, "127.0.0.1", 0, backlog=_BACKLOG)

    async def _shut_down(self) -> None:
        self._server.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
