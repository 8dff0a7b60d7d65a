"""Who may listen and command: the station's token, and CURVE keys for the network."""

import re
import secrets
from pathlib import Path
from typing import TypeVar

import msgspec
import zmq
from zmq.auth.thread import ThreadAuthenticator

from photic.errors import PhoticError, UsageError
from photic.formats.atomic import write_atomically

_STATION_FILE = "station.secret"
Keys = TypeVar("Keys", bound=msgspec.Struct)


class StationKeys(msgspec.Struct):
    public: str
    secret: str
    token: str


class Credentials(msgspec.Struct):
    """All that a client needs. Without `station_public`, the connection is plain."""

    token: str = ""
    station_public: str = ""
    public: str = ""
    secret: str = ""

    def apply(self, socket: zmq.Socket) -> None:
        if self.station_public:
            socket.curve_serverkey = self.station_public.encode()
            socket.curve_publickey, socket.curve_secretkey = self.public.encode(), self.secret.encode()


def read_keys(path: Path, model: type[Keys]) -> Keys:
    try:
        return msgspec.json.decode(path.read_bytes(), type=model)
    except msgspec.DecodeError:
        raise PhoticError(f"{path} is not a key file from `photic keys`.") from None


def _new_pair() -> tuple[str, str]:
    public, secret = zmq.curve_keypair()
    return public.decode(), secret.decode()


def make_keys(folder: Path | str, client: str = "operator") -> Path:
    """Make a station's keys, unless it has them, and list a new client. Returns the client's file."""
    folder = Path(folder)
    if not re.fullmatch(r"\w[\w-]{0,39}", client):
        raise UsageError("A client's name has letters, digits, '_' and '-'.")
    listed, handed_out = folder / "clients" / f"{client}.public", folder / f"{client}.key"
    if listed.exists():
        raise UsageError(f"{listed} exists. Name another client, or delete that file to revoke its key.")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    listed.parent.mkdir(exist_ok=True)
    if not (folder / _STATION_FILE).exists():
        new = StationKeys(*_new_pair(), secrets.token_urlsafe(24))
        write_atomically(folder / _STATION_FILE, msgspec.json.encode(new), private=True)
    station = read_keys(folder / _STATION_FILE, StationKeys)
    credentials = Credentials(station.token, station.public, *_new_pair())
    write_atomically(handed_out, msgspec.json.encode(credentials), private=True)
    write_atomically(listed, credentials.public.encode())
    return handed_out


def read_station_keys(folder: Path) -> StationKeys:
    if not (folder / _STATION_FILE).is_file():
        raise PhoticError(f"{folder} holds no station keys. Make them with `photic keys {folder}`.")
    return read_keys(folder / _STATION_FILE, StationKeys)


class Access:
    """Guards a station's sockets. With keys, both speak CURVE, to listed clients only."""

    def __init__(self, context: zmq.Context, keys_folder: Path | None, token: str) -> None:
        self.local = Credentials(token)
        """For this user's own programs on this machine."""
        self._folder = keys_folder
        self._keys = read_station_keys(keys_folder) if keys_folder else None
        self._authenticator: ThreadAuthenticator | None = None
        if self._keys:
            self.local = Credentials(self._keys.token, self._keys.public, *_new_pair())
            self._authenticator = ThreadAuthenticator(context)
            self._authenticator.start()
            self._authenticator.configure_curve_callback("*", self)

    def callback(self, domain: str, key: bytes) -> bool:
        """ZeroMQ asks at each connection, so listing and revoking need no restart."""
        assert self._folder
        listed = [path.read_bytes().strip() for path in self._folder.glob("clients/*.public")]
        return key in (self.local.public.encode(), *listed)

    def guard(self, socket: zmq.Socket) -> None:
        if self._keys:
            socket.curve_publickey = self._keys.public.encode()
            socket.curve_secretkey = self._keys.secret.encode()
            socket.curve_server = True

    def accepts(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(errors="replace"), self.local.token.encode())

    def close(self) -> None:
        if self._authenticator:
            self._authenticator.stop()


def station_token(data: Path) -> str:
    """The token of a station without keys. It lasts, so that bookmarks of the dashboard do."""
    path = data / "token"
    if not (path.is_file() and path.read_text().strip()):
        write_atomically(path, secrets.token_urlsafe(24).encode(), private=True)
    return path.read_text().strip()
