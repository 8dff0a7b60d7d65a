"""The addresses on which a station listens."""

import ipaddress
import re
from urllib.parse import urlsplit

DEFAULT_PUBLISH = "tcp://127.0.0.1:5740"
DEFAULT_DASHBOARD = "127.0.0.1:5780"


def split_address(address: str) -> tuple[str, int]:
    """The host and port of `tcp://HOST:PORT` or `HOST:PORT`. Port 0, or `*`, means any free one."""
    url = urlsplit(re.sub(r":\*$", ":0", address if "://" in address else f"tcp://{address}"))
    if url.scheme not in ("tcp", "http") or not url.hostname or url.port is None:
        raise ValueError(f"'{address}' needs a host and a port, as in {DEFAULT_PUBLISH}")
    return {"localhost": "127.0.0.1", "*": "0.0.0.0"}.get(url.hostname, url.hostname), url.port


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(split_address(address)[0]).is_loopback
