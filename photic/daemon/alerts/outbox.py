"""Deliver notices to each address, in order, for as long as it takes."""

import hashlib
import logging
import threading
from collections.abc import Callable
from typing import Any

import msgspec

from photic.daemon.alerts.rules import Notify
from photic.errors import PhoticError

log = logging.getLogger(__name__)

MAX_WAITING = 1000
_FIRST_RETRY_S = 1.0
_LONGEST_RETRY_S = 60.0


class Notice(msgspec.Struct):
    title: str
    body: str
    is_clear: bool = False


class Address:
    """An address may hold a password, so only its `name` is ever logged, and only its `key` stored."""

    def __init__(self, url: str, number: int) -> None:
        import apprise

        logging.getLogger("apprise").disabled = True  # It quotes addresses.
        self.key = hashlib.sha256(url.encode()).hexdigest()[:16]
        self.name = f"address {number} of notify.urls"
        self._sender: Any = apprise.Apprise()
        # Apprise knows some services by their web address. Any other gets a POST to exactly that address.
        self._webhook = "" if self._sender.add(url) else url
        if self._webhook and not url.startswith(("http://", "https://")):
            raise PhoticError(f"{self.name} is not a webhook, an e-mail address or another Apprise address.")

    def deliver(self, notice: Notice) -> bool:
        kind = "success" if notice.is_clear else "warning"
        if self._webhook:
            return _request(
                "POST", self._webhook, json={"title": notice.title, "message": notice.body, "type": kind}
            )
        return bool(self._sender.notify(notice.body, notice.title, notify_type=kind, body_format="text"))


def _request(method: str, url: str, **options: Any) -> bool:
    import requests

    try:
        # A redirected POST would arrive as a GET, without the notice.
        with requests.request(
            method, url, timeout=10, allow_redirects=method == "GET", stream=True, **options
        ) as reply:
            return reply.status_code < 300
    except (requests.RequestException, ValueError):
        return False


def addresses_of(notify: Notify) -> list[Address]:
    return [Address(url.get_secret_value(), number) for number, url in enumerate(notify.urls, 1)]


class Outbox:
    """Each address has its own queue and thread, so one that is down delays no other."""

    def __init__(
        self, notify: Notify, waiting: dict[str, list[Notice]], on_change: Callable[[], None]
    ) -> None:
        addresses = addresses_of(notify)
        self._waiting = {address.key: list(waiting.get(address.key, [])) for address in addresses}
        self._on_change = on_change
        self._changed = threading.Condition()
        self._stop = threading.Event()
        for address in {address.key: address for address in addresses}.values():
            threading.Thread(
                target=self._deliver_for_ever, args=(address,), name="outbox", daemon=True
            ).start()

    def waiting(self) -> dict[str, list[Notice]]:
        with self._changed:
            return {key: list(notices) for key, notices in self._waiting.items()}

    def post(self, notice: Notice, *, is_reminder: bool = False) -> None:
        with self._changed:
            for notices in self._waiting.values():
                if not (is_reminder and notices):  # Reminders would pile up during an outage.
                    notices.append(notice)
                    del notices[1:-MAX_WAITING]
            self._changed.notify_all()

    def _deliver_for_ever(self, address: Address) -> None:
        notices, retry_s = self._waiting[address.key], _FIRST_RETRY_S
        while True:
            with self._changed:
                self._changed.wait_for(lambda: notices or self._stop.is_set())
            if self._stop.is_set():
                return
            if address.deliver(notices[0]):
                with self._changed:
                    del notices[0]
                retry_s = _FIRST_RETRY_S
                self._on_change()
            else:
                if retry_s == _FIRST_RETRY_S:
                    log.warning("An alert did not reach %s. It stays in the outbox.", address.name)
                self._stop.wait(retry_s)
                retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    def close(self) -> None:
        self._stop.set()
        with self._changed:
            self._changed.notify_all()


def ping(url: str) -> None:
    """Tell an outside monitor that the station lives. Missing this is the monitor's alarm, not ours."""
    _request("GET", url)
