"""Receive a station's messages, in order, fetching from its storage any that were missed."""

import itertools
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import msgspec
import zmq

from photic.daemon import requests
from photic.daemon.client import StationName, control_address, exchange, locate
from photic.daemon.sockets import connect
from photic.errors import PhoticError
from photic.formats.message import Message, Position, decode_message
from photic.formats.record import HEARTBEAT_TOPIC

_HANDSHAKE_S = 3.0
_SILENT_S = 5.0
_CATCH_UP_S = 60.0


def matches(topic: str, wanted: str) -> bool:
    """An instrument's name matches all its topics. A stream's does not match its provisional twin."""
    return wanted in ("", topic, topic.partition(".")[0], topic.partition(".")[0] + ".")


class Subscription:
    """An iterator of `Message`s. Close it, or use it in a `with` block."""

    def __init__(
        self,
        topic: str,
        station: StationName,
        key: Path | str | None,
        after: Mapping[str, Position] | None,
        timeout_s: float | None,
    ) -> None:
        self.positions: dict[str, Position] = {name: (run, seq) for name, (run, seq) in (after or {}).items()}
        """The last message of each topic. Pass it as `after` to carry on later."""
        self.status: dict[str, Any] = {}
        """The station's state, from its latest heartbeat."""
        self._wanted, self._station, self._key, self._timeout_s = topic, station, key, timeout_s
        self._backlog: Iterator[Message] = iter(())
        self._first_runs: dict[str, int] = {}
        self._unfetchable: dict[str, Position] = {}
        self._connect()
        # The station answers a subscription with a heartbeat. Whatever follows that is sure to come.
        deadline_s = time.monotonic() + _HANDSHAKE_S
        while not self.status and self._socket.poll(_ms_until(deadline_s)):
            self._backlog = itertools.chain(self._backlog, self._take(self._socket.recv_multipart()))

    def _connect(self) -> None:
        self._publish, self._control, self._credentials = locate(self._station, self._key)
        self._socket = connect(zmq.Context.instance(), zmq.SUB, self._publish, self._credentials)
        self._socket.subscribe(self._wanted)
        self._socket.subscribe(HEARTBEAT_TOPIC)
        self._heard_s = time.monotonic()

    def receive(self, timeout_s: float | None = None) -> Message | None:
        """The next message, or None after the timeout."""
        deadline_s = time.monotonic() + (timeout_s if timeout_s is not None else float("inf"))
        while (message := next(self._backlog, None)) is None:
            if self._socket.poll(_ms_until(min(deadline_s, time.monotonic() + 1))):
                self._heard_s = time.monotonic()
                self._backlog = self._take(self._socket.recv_multipart())
            elif time.monotonic() - self._heard_s > _SILENT_S:
                self._find_again()
            elif time.monotonic() >= deadline_s:
                return None
        run, seq = self.positions.get(message.topic, (message.run, message.seq - 1))
        missed = message.seq - seq - 1 if run == message.run else message.seq
        self.positions[message.topic] = message.position
        return replace(message, missed=missed) if missed > 0 else message

    def _find_again(self) -> None:
        """A station that restarts may come back on other ports, and with another local key."""
        old_socket = self._socket
        try:
            self._connect()
        except PhoticError:
            self._heard_s = time.monotonic()
        else:
            old_socket.close()

    def _take(self, frames: list[bytes]) -> Iterator[Message]:
        if frames[0] == HEARTBEAT_TOPIC:
            return self._take_heartbeat(msgspec.json.decode(frames[1]))
        if not matches(frames[0].decode(), self._wanted):
            return iter(())
        message = decode_message(frames)
        if not self.status:
            self.positions.setdefault(message.topic, (message.run, message.seq - 1))
        return self._with_missed(message)

    def _take_heartbeat(self, header: dict[str, Any]) -> Iterator[Message]:
        latest = {
            topic: tuple(at) for topic, at in header["positions"].items() if matches(topic, self._wanted)
        }
        if not self.status:
            self.positions = {**latest, **self.positions}
            instruments = header["status"]["instruments"]
            self._first_runs = {name: own["run"] for name, own in instruments.items() if "run" in own}
        self.status = header["status"]
        self._control = control_address(self._publish, self.status)
        ends = {topic: (run, seq + 1) for topic, (run, seq) in latest.items()}
        worth_asking = [
            topic for topic in ends if self._unfetchable.get(topic, ()) != self.positions.get(topic)
        ]
        return (missed for topic in worth_asking for missed in self._fetch(topic, ends[topic]))

    def _with_missed(self, message: Message) -> Iterator[Message]:
        has_new_data_folder = message.position <= self.positions.get(message.topic, (0, 0))
        if has_new_data_folder:
            self.positions[message.topic] = (message.run, -1)
        if message.table.schema.stored:
            yield from self._fetch(message.topic, message.position)
        yield message

    def _fetch(self, topic: str, before: Position) -> Iterator[Message]:
        """The stored messages between this topic's last and `before`."""
        first_run = self._first_runs.get(topic.partition(".")[0], before[0])
        after = self.positions.setdefault(topic, (first_run, -1))
        while after < (before[0], before[1] - 1) and self._control:
            try:
                request = requests.Missed(topic, after, before)
                sizes, frames = exchange(self._control, self._credentials, request, _CATCH_UP_S)
            except PhoticError:
                sizes = []
            if not sizes:
                self._unfetchable[topic] = after
                return
            for start, end in itertools.pairwise(itertools.accumulate(sizes, initial=0)):
                message = decode_message(frames[start:end])
                after = message.position
                yield message

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Message:
        if (message := self.receive(self._timeout_s)) is None:
            raise TimeoutError(f"No message came in {self._timeout_s:g} s.")
        return message

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _ms_until(deadline_s: float) -> int:
    return max(0, round((deadline_s - time.monotonic()) * 1000))


def subscribe(
    topic: str = "",
    station: StationName = None,
    *,
    key: Path | str | None = None,
    after: Mapping[str, Position] | None = None,
    timeout_s: float | None = None,
) -> Subscription:
    """Follow a topic (`pfsa.particles`), an instrument (`pfsa`) or, by default, everything.

    `station` is a data folder, a configuration file or a `tcp://` publishing address; by default,
    the only station that runs here. Messages missed by stalling or by being away are fetched from
    its storage, and `Message.missed` counts any that could not be. `after` resumes from an earlier
    subscription's `positions`. With `timeout_s`, a silence that long raises `TimeoutError`.
    """
    return Subscription(topic, station, key, after, timeout_s)
