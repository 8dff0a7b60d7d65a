"""The station's one publishing socket."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

import zmq

from photic.daemon.access import Access
from photic.daemon.sockets import listen, local_address
from photic.formats.message import Position, encode_heartbeat

log = logging.getLogger(__name__)

_QUEUE_MESSAGES = 500
_MORE = int(zmq.SNDMORE)

Listener = Callable[[str, list[bytes]], None]
"""Gets each message's topic and frames on the publishing path, so it must be quick."""


class Publisher:
    """A subscriber that stalls loses messages, which it can ask for again. It costs nobody else anything."""

    def __init__(self, context: zmq.Context, address: str, access: Access) -> None:
        self._socket = listen(context, zmq.XPUB, address, access, _QUEUE_MESSAGES)
        self._socket.xpub_verbose = True
        self.address = local_address(self._socket)
        self.listeners: list[Listener] = []
        self.run = int(time.time())
        """Of the station's own topics."""
        self._lock = threading.Lock()  # ZeroMQ lets a socket change threads across a memory barrier.
        self._positions: dict[str, Position] = {}
        self._heartbeats = 0

    def publish(self, frames: list[bytes], position: Position) -> None:
        topic = frames[0].decode()
        with self._lock:
            self._send(frames)
            self._positions[topic] = position
        for listener in self.listeners:
            try:
                listener(topic, frames)
            except Exception:  # One output's fault must not stop the others.
                log.exception("An output failed on %s.", topic)

    def _send(self, frames: list[bytes]) -> None:
        for frame in frames[:-1]:  # Several times quicker than send_multipart, which checks each frame.
            self._socket.send(frame, _MORE)
        self._socket.send(frames[-1])

    def has_new_subscriber(self) -> bool:
        with self._lock:
            notices = 0
            while notices < _QUEUE_MESSAGES and self._socket.poll(0):
                self._socket.recv()
                notices += 1
            return notices > 0

    def heartbeat(self, status: dict[str, Any]) -> None:
        """Its `positions` follow exactly the messages before it, so a subscriber sees what it lacks."""
        with self._lock:
            stamp = (self.run, self._heartbeats, time.time_ns(), status["simulated"])
            self._send(encode_heartbeat(*stamp, status=status, positions=self._positions))
            self._heartbeats += 1

    def close(self) -> None:
        with self._lock:
            self._socket.close(linger=1000)
