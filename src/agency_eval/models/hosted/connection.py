"""The one way to reach a service: the proxy, the certificates, and no redirects or retries."""

import os
import ssl
from collections.abc import Mapping
from urllib.parse import urlsplit

import msgspec

from agency_eval.models.protocol import StopError


class HttpResponse(msgspec.Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Connection:
    """Posts to the host of `url`. Make it in a running event loop."""

    def __init__(self, url: str, authority_file: str | None = None) -> None:
        import aiohttp

        self._proxy = proxy_for(url)
        self._has_password = "@" in urlsplit(url).netloc
        uses_tls = any(place.lower().startswith("https:") for place in (url, self._proxy or ""))
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=trusted_certificates(authority_file) if uses_tls else True
            ),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> HttpResponse:
        """Return the answer. Raises ConnectionError for none, and StopError if none can come."""
        import aiohttp

        if self._has_password:  # It is sent in this header, in place of a key.
            headers = {name: headers[name] for name in headers if name.lower() != "authorization"}
        try:
            # A redirect would carry users' text to a place that was never named.
            async with self._session.post(
                url, headers=headers, data=body, proxy=self._proxy, allow_redirects=False
            ) as response:
                return HttpResponse(response.status, response.headers, await response.read())
        except aiohttp.ClientConnectorCertificateError as error:
            cause = getattr(error.certificate_error, "verify_message", error.certificate_error)
            raise StopError(
                f"the certificate of {error.host} is not trusted ({cause}). Add its authority to "
                "the system's certificates, or name its file in SSL_CERT_FILE."
            ) from None
        except aiohttp.ClientHttpProxyError as error:
            refusal = f"the proxy answered HTTP {error.status}"
            if error.status in (401, 403, 407):
                raise StopError(f"{refusal}. Check HTTPS_PROXY, ALL_PROXY and NO_PROXY.") from None
            raise ConnectionError(refusal) from None
        except aiohttp.ClientError as error:
            if "WRONG_VERSION_NUMBER" in str(error):
                raise StopError(
                    "the endpoint or its proxy doesn't speak HTTPS. Start its URL with http://."
                ) from None
            raise ConnectionError(str(error)) from None

    async def close(self) -> None:
        await self._session.close()


def proxy_for(url: str) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or any(map(proxy_bypass, (parts.hostname or "", parts.netloc))):
        return None
    scheme, has_scheme, _ = proxy.partition("://")
    if has_scheme and scheme.lower() not in ("http", "https"):
        raise StopError(
            f"a {scheme} proxy can't be used. Name an HTTP proxy in {parts.scheme.upper()}_PROXY, "
            f"or add {parts.hostname} to NO_PROXY."
        )
    return proxy if has_scheme else f"http://{proxy}"


def trusted_certificates(authority_file: str | None = None) -> ssl.SSLContext:
    """Trust the system's certificates, and those in SSL_CERT_FILE, SSL_CERT_DIR and this file."""
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    named = [os.environ.get(name) or None for name in ("SSL_CERT_FILE", "SSL_CERT_DIR")]
    try:
        if any(named):
            context.load_verify_locations(*named)
    except OSError as error:
        raise StopError(
            f"the trusted certificates can't be read ({error}). Check SSL_CERT_FILE."
        ) from None
    try:
        if authority_file:
            context.load_verify_locations(os.path.expanduser(authority_file))
    except OSError as error:
        raise StopError(
            f"the certificates in {authority_file} can't be read ({error}). Check that path."
        ) from None
    return context
