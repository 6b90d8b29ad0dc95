"""What xcd keeps on disk: its key, the machines that it is paired with, and its local socket."""

from __future__ import annotations

import datetime
import fcntl
import hashlib
import json
import os
import secrets
import ssl
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from xcc.driver.errors import UsageError
from xcc.runtime.shared_files import write_whole
from xcc.xcd.network import parse_address

FORMAT = 1  # of peers.json, and of the key beside it
ID_DIGITS = 16


def fingerprint(certificate: bytes) -> str:
    """Of one in DER."""
    return hashlib.sha256(certificate).hexdigest()


@dataclass(frozen=True, slots=True)
class Pairing:
    name: str
    certificate: str  # PEM
    addresses: tuple[str, ...] = ()  # where it was when it was paired, as HOST:PORT

    @property
    def fingerprint(self) -> str:
        return fingerprint(ssl.PEM_cert_to_DER_cert(self.certificate))

    @property
    def id(self) -> str:
        return self.fingerprint[:ID_DIGITS]


def check_private(path: Path) -> None:
    status = path.stat()
    if status.st_uid != os.geteuid():
        raise UsageError(f"{path} belongs to another user")
    if stat.S_IMODE(status.st_mode) & 0o077:
        raise UsageError(f"other users have access to {path}; run: chmod go= {path}")


def try_lock(path: Path) -> IO[bytes] | None:
    """It is held until the file is closed, or the process ends."""
    file = open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def socket_path() -> Path:
    """runtime/posix/wire.c finds the same."""
    if named := os.environ.get("XCD_SOCKET"):
        return Path(named).absolute()
    if folder := os.environ.get("XDG_RUNTIME_DIR"):
        return Path(folder, "xcc", "xcd.sock").absolute()
    return Path(f"/tmp/xcc-{os.geteuid()}/xcd.sock")


class Home:
    def __init__(self, folder: Path | None) -> None:
        named = os.environ.get("XDG_CONFIG_HOME", "")
        self.folder = folder or (Path(named) if os.path.isabs(named) else Path.home() / ".config") / "xcd"
        self.key = self.folder / "key.pem"  # with its certificate
        self._peers = self.folder / "peers.json"

    def take(self) -> IO[bytes]:
        """Only the holder of the result may change anything."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        check_private(self.folder)
        if not (lock := try_lock(self.folder / "lock")):
            raise UsageError(f"another xcd is using {self.folder}")
        return lock

    def certificate(self) -> str:
        """This machine's. The key is made at the first call."""
        if not self.key.exists():
            write_whole(self.key, _new_key())
        check_private(self.key)
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.key)
            text = self.key.read_text("ascii")
            return text[text.index(ssl.PEM_HEADER) :]
        except (ssl.SSLError, ValueError):
            raise UsageError(f"{self.key} is damaged; remove it, and pair the machines again") from None

    def pairings(self) -> list[Pairing]:
        try:
            stored = json.loads(self._peers.read_bytes())
            if stored["version"] == FORMAT:
                return [_read_pairing(it) for it in stored["peers"]]
        except FileNotFoundError:
            return []
        except (ValueError, KeyError, TypeError, UsageError):
            raise UsageError(f"{self._peers} is damaged; mend it, or remove it and pair the machines again") from None
        raise UsageError(f"{self._peers} has format {stored['version']}, and this xcd reads {FORMAT}: upgrade xcc")

    def save(self, pairings: list[Pairing]) -> None:
        peers = [{"name": it.name, "certificate": it.certificate, "addresses": it.addresses} for it in pairings]
        write_whole(self._peers, json.dumps({"version": FORMAT, "peers": peers}, indent=2).encode() + b"\n")

    def hosts(self) -> list[str]:
        """The user's own list, of one host to a line."""
        path = self.folder / "hosts"
        lines = path.read_text(errors="replace").splitlines() if path.exists() else []
        return [host for line in lines if (host := line.partition("#")[0].strip())]


def _read_pairing(stored: dict[str, Any]) -> Pairing:
    addresses = tuple(str(parse_address(str(it))) for it in stored["addresses"])
    return Pairing(str(stored["name"]), check_certificate(stored["certificate"]), addresses)


def check_certificate(text: object) -> str:
    """Raises ValueError unless it is just one certificate, in PEM."""
    if not isinstance(text, str) or text != ssl.DER_cert_to_PEM_cert(ssl.PEM_cert_to_DER_cert(text)):
        raise ValueError("not a certificate")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except ssl.SSLError:
        raise ValueError("not a certificate") from None
    return text


def choose(pairings: list[Pairing], wanted: str) -> Pairing:
    found = [it for it in pairings if it.name == wanted or (len(wanted) >= 4 and it.fingerprint.startswith(wanted))]
    if len(found) != 1:
        how = "several peers have that name, so give the id" if found else "no peer has that name or id"
        raise UsageError(f"'{wanted}': {how}; `xcd peers` lists them")
    return found[0]


def _new_key() -> bytes:
    """Trust comes from pinning the certificate, so it signs itself, and holds whatever a machine's clock says."""
    from cryptography import x509
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate()
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"xcd {secrets.token_hex(16)}")])
    ever, never = datetime.datetime(1970, 1, 1), datetime.datetime(9999, 12, 31)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), ever, never)
    certificate = builder.add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True).sign(
        key, None
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.public_bytes(pem)
