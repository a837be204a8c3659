"""The variables that lead a trial's clients to the gateway."""

from agency_eval.gateway.hosts import ModelHosts
from agency_eval.gateway.upstream import Upstream

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_NO_PROXY_SCRIPT = (
    'data:application/x-ns-proxy-autoconfig,function FindProxyForURL(){return "DIRECT"}'
)


class ProxyVariables:
    """They send all that may be a model's call to the gateway, and as little else as can be."""

    def __init__(self, hosts: ModelHosts, upstream: Upstream) -> None:
        exempt = [*upstream.exemptions, *(() if upstream.has_proxy else _LOOPBACK)]
        kept = [entry for entry in dict.fromkeys(exempt) if not hosts.may_be_exempted_by(entry)]
        # An empty list would make some clients fall back to one of their own.
        self._fixed = dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(kept) or "none.invalid")
        # Node and LiteLLM ignore a proxy unless they are told not to.
        self._fixed |= {"NODE_USE_ENV_PROXY": "1", "AIOHTTP_TRUST_ENV": "True"}
        if not upstream.has_proxy:
            # Chromium reads this first. It sends no secret to a proxy, and so would be refused.
            self._fixed["auto_proxy"] = _NO_PROXY_SCRIPT
        self._names = ["https_proxy", "HTTPS_PROXY"]
        if hosts.has_plain_http:
            self._names += ["http_proxy", "HTTP_PROXY"]

    def leading_to(self, url: str) -> dict[str, str]:
        return self._fixed | dict.fromkeys(self._names, url)
