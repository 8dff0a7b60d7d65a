"""Running under systemd: the unit, and the notifications that its watchdog expects."""

import getpass
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

from photic.errors import UsageError

_UNIT = """\
[Unit]
Description=Photic station
After=network.target
RequiresMountsFor={data}
StartLimitIntervalSec=0

[Service]
Type=notify
User={user}
ExecStart={python} -P -m photic run {config}
ExecReload=/bin/kill -HUP $MAINPID
Restart=always
RestartSec=5
WatchdogSec=120
TimeoutStartSec=300
TimeoutStopSec=90
KillMode=mixed

[Install]
WantedBy=multi-user.target
"""


def _quoted(text: object, *, is_command: bool = True) -> str:
    if not str(text).isprintable():
        raise UsageError(f"{text!r} has a control character, which a unit file cannot hold. Rename it.")
    escaped = str(text).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return '"' + (escaped.replace("$", "$$") if is_command else escaped) + '"'


def systemd_unit(config: Path | str, user: str | None = None) -> str:
    """The text of a unit that runs this station with this Python, as `user` (by default, this one)."""
    from photic.daemon.config import load_config

    loaded, user = load_config(config), user or getpass.getuser()
    if not user.replace("-", "_").replace(".", "_").isidentifier():
        raise UsageError(f"{user!r} is not a user name.")
    data = _quoted(loaded.station.data, is_command=False)
    return _UNIT.format(data=data, user=user, python=_quoted(sys.executable), config=_quoted(loaded.path))


def notify(state: str) -> None:
    """Tell systemd, if it started this process."""
    if sys.platform != "win32" and (address := os.environ.get("NOTIFY_SOCKET")):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            sender.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)
