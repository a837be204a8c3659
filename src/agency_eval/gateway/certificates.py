"""The certificate authority of one job, and the files through which trials trust it."""

import contextlib
import datetime
import ipaddress
import os
import re
import secrets
import ssl
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

# Each of the first replaces a client's usual authorities, and each of the others adds to them.
_REPLACING = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE")
_ADDING = ("NODE_EXTRA_CA_CERTS", "DENO_CERT", "CODEX_CA_CERTIFICATE")
_PEM = re.compile(rb"-----BEGIN [A-Z ]*CERTIFICATE-----[^-]+-----END [A-Z ]*CERTIFICATE-----")
_VALID_FOR = datetime.timedelta(days=90)
_USES = ("digital_signature", "content_commitment", "key_encipherment", "data_encipherment")
_MORE_USES = ("key_agreement", "crl_sign", "encipher_only", "decipher_only")


class Authority:
    """Signs a certificate for each model host. Its key is only ever in memory."""

    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"agency-eval gateway {secrets.token_hex(4)}")
        uses = x509.KeyUsage(key_cert_sign=True, **dict.fromkeys((*_USES, *_MORE_USES), False))
        self.certificate = self._sign(
            self._name, self._key, [(x509.BasicConstraints(True, 0), True), (uses, True)]
        )
        self._contexts: dict[str, ssl.SSLContext] = {}

    def context_for(self, host: str) -> ssl.SSLContext:
        """Return the context in which to answer as `host`."""
        if host not in self._contexts:
            self._contexts[host] = self._new_context(host)
        return self._contexts[host]

    def _new_context(self, host: str) -> ssl.SSLContext:
        key = ec.generate_private_key(ec.SECP256R1())
        extensions: list[tuple[x509.ExtensionType, bool]] = [
            (x509.SubjectAlternativeName([_alternative_name(host)]), False),
            (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False),
        ]
        # ssl takes a key only from a file, so the host's is encrypted for the moment it is there.
        password = secrets.token_hex(32).encode()
        encrypted = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(password),
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(encrypted + self._sign(_name("model host"), key, extensions))
            context.load_cert_chain(file.name, password=password)
        context.num_tickets = 0
        # HTTP/2 is listed only so that `needs_http2` can tell. It is never spoken.
        context.set_alpn_protocols(["http/1.1", "h2"])
        return context

    def _sign(
        self,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        extensions: list[tuple[x509.ExtensionType, bool]],
    ) -> bytes:
        now = datetime.datetime.now(datetime.UTC)
        builder = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=1))
            .not_valid_after(now + _VALID_FOR)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        )
        for extension, is_critical in extensions:
            builder = builder.add_extension(extension, is_critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def needs_http2(context: ssl.SSLContext, hello: bytes) -> bool:
    """Say whether a client's first TLS message offers HTTP/2 alone, as gRPC's does."""
    if b"\x08http/1.1" in hello:  # As nearly all do, which saves half a handshake.
        return False
    incoming = ssl.MemoryBIO()
    incoming.write(hello)
    probe = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)
    with contextlib.suppress(ssl.SSLError):
        probe.do_handshake()
    return probe.selected_alpn_protocol() == "h2"


def write_trust(authority: Authority, folder: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """Write files with what each kind of client trusts now, and our authority. Name them."""
    usual = _usual_authorities(variables)
    named = dict(variables)
    named.setdefault("REQUESTS_CA_BUNDLE", variables.get("CURL_CA_BUNDLE", ""))
    for name in ("CURL_CA_BUNDLE", "CODEX_CA_CERTIFICATE"):  # These clients fall back to it.
        named.setdefault(name, variables.get("SSL_CERT_FILE", ""))
    named.setdefault("AWS_CA_BUNDLE", variables.get("REQUESTS_CA_BUNDLE", ""))
    trust = {}
    files: dict[bytes, Path] = {}
    for name in (*_REPLACING, *_ADDING):
        if named.get(name):
            trusted = _certificates_in(named[name])
        else:
            trusted = usual if name in _REPLACING else []
        bundle = b"\n".join([*trusted, authority.certificate])
        if bundle not in files:
            files[bundle] = folder / f"authorities-{len(files)}.pem"
            files[bundle].write_bytes(bundle)
        trust[name] = str(files[bundle])
    return trust


def providers_context(variables: Mapping[str, str]) -> ssl.SSLContext:
    """Make the context that verifies providers, by the authorities that the user trusts."""
    context: ssl.SSLContext
    if sys.platform == "darwin":
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # It adds the keychain's.
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusted = _usual_authorities(variables)
    for name in (*_REPLACING, *_ADDING):
        trusted += _certificates_in(variables.get(name))
    for certificate in dict.fromkeys(trusted):
        with contextlib.suppress(ssl.SSLError, ValueError):
            context.load_verify_locations(cadata=certificate.decode())
    context.set_alpn_protocols(["http/1.1"])
    return context


def _usual_authorities(variables: Mapping[str, str]) -> list[bytes]:
    system = ssl.get_default_verify_paths()
    folders = variables.get("SSL_CERT_DIR", "").split(os.pathsep)
    places = [certifi.where(), system.openssl_cafile, system.cafile, *folders]
    return list(dict.fromkeys(found for place in places for found in _certificates_in(place)))


def _certificates_in(place: str | None) -> list[bytes]:
    """Return the certificates in a file, or in a folder's files."""
    found: list[bytes] = []
    if place:
        for path in Path(place).glob("*") if os.path.isdir(place) else [Path(place)]:
            with contextlib.suppress(OSError):
                found += _PEM.findall(path.read_bytes())
    return found
