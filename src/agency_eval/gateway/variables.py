"""The variables that lead a trial's clients to the gateway."""

from agency_eval.gateway.hosts import ModelHosts
from agency_eval.gateway.upstream import Upstream

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_NO_PROXY_SCRIPT = (
    'data:application/x-ns-proxy-autoconfig,function FindProxyForURL(){return "DIRECT"}'
)


def proxy_variables(url: str, hosts: ModelHosts, upstream: Upstream) -> dict[str, str]:
    """Send all that may be a model's call to the proxy at `url`, and as little else as can be."""
    exempt = [*upstream.exemptions, *(() if upstream.has_proxy else _LOOPBACK)]
    kept = [entry for entry in dict.fromkeys(exempt) if not hosts.may_be_exempted_by(entry)]
    # An empty list would make some clients fall back to one of their own.
    proxies = {"https_proxy": url, "no_proxy": ",".join(kept) or "none.invalid"}
    if hosts.has_plain_http:
        proxies["http_proxy"] = url
    variables = proxies | {name.upper(): value for name, value in proxies.items()}
    if not upstream.has_proxy:
        # Chromium reads this first. It sends no secret to a proxy, and so would be refused.
        variables["auto_proxy"] = _NO_PROXY_SCRIPT
    # Node and LiteLLM ignore a proxy unless they are told not to.
    return variables | {"NODE_USE_ENV_PROXY": "1", "AIOHTTP_TRUST_ENV": "True"}
