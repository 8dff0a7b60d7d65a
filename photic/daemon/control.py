"""The control socket: a request in, a JSON reply out."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import zmq

from photic.daemon.access import Access
from photic.daemon.replies import reply_of
from photic.daemon.requests import Missed, Request, decode_request
from photic.daemon.sockets import listen, local_address
from photic.errors import PhoticError, UsageError
from photic.formats.record import encode_json

_MAX_PENDING = 64


class ControlServer:
    def __init__(self, context: zmq.Context, address: str, access: Access, handle: Callable[[Request], Any]):
        self._socket = listen(context, zmq.ROUTER, address, access, queue=16)
        self.address = local_address(self._socket)
        self._handle = handle
        self._answering = ThreadPoolExecutor(4, "control")
        self._reading_back = ThreadPoolExecutor(1, "catch-up")  # Slow, so it must not hold up commands.
        self._replies: queue.SimpleQueue[list[bytes]] = queue.SimpleQueue()
        self._pending = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="control", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def _serve(self) -> None:
        while not self._stop.is_set():
            if self._socket.poll(2 if self._pending else 100):
                frames = self._socket.recv_multipart()
                envelope = frames[:2] if len(frames) > 2 and not frames[1] else frames[:1]
                refusal = reply_of(lambda: self._accept(envelope, frames[len(envelope) :]))  # noqa: B023
                if not refusal["ok"]:
                    self._socket.send_multipart([*envelope, encode_json(refusal)])
            while not self._replies.empty():
                self._socket.send_multipart(self._replies.get())
                self._pending -= 1

    def _accept(self, envelope: list[bytes], body: list[bytes]) -> None:
        if len(body) != 1:
            raise UsageError("A request is one frame of JSON.")
        if self._pending >= _MAX_PENDING:
            raise PhoticError(f"The station has {_MAX_PENDING} requests waiting. Try again in a moment.")
        request = decode_request(body[0])
        self._pending += 1
        pool = self._reading_back if isinstance(request, Missed) else self._answering
        pool.submit(self._answer, envelope, request)

    def _answer(self, envelope: list[bytes], request: Request) -> None:
        reply, frames = reply_of(lambda: self._handle(request)), []
        if isinstance(request, Missed) and reply["ok"]:  # The value says how many frames each message has.
            frames = [frame for message in reply["value"] for frame in message]
            reply["value"] = [len(message) for message in reply["value"]]
        self._replies.put([*envelope, encode_json(reply), *frames])

    def close(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()
        for pool in (self._answering, self._reading_back):
            pool.shutdown(wait=False, cancel_futures=True)
        self._socket.close()
