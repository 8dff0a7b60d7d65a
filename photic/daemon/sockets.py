"""ZeroMQ sockets, with the defaults that an unattended station needs."""

import zmq

from photic.daemon.access import Access, Credentials
from photic.daemon.addresses import split_address
from photic.errors import PhoticError

_MAX_INCOMING_FRAME_BYTES = 1 << 20


def _new_socket(context: zmq.Context, socket_type: int) -> zmq.Socket:
    socket = context.socket(socket_type)
    socket.linger = 0
    socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 60
    return socket


def listen(context: zmq.Context, socket_type: int, address: str, access: Access, queue: int) -> zmq.Socket:
    """`queue` bounds the messages that wait for each peer."""
    socket = _new_socket(context, socket_type)
    socket.maxmsgsize = _MAX_INCOMING_FRAME_BYTES
    socket.sndhwm = socket.rcvhwm = queue
    access.guard(socket)
    host, port = split_address(address)
    try:
        socket.bind(f"tcp://{host}:{port or '*'}")
    except zmq.ZMQError as error:
        socket.close()
        raise PhoticError(
            f"Cannot listen on {address}: {zmq.strerror(error.errno or 0)}. Choose another."
        ) from error
    return socket


def connect(context: zmq.Context, socket_type: int, address: str, credentials: Credentials) -> zmq.Socket:
    socket = _new_socket(context, socket_type)
    try:
        credentials.apply(socket)
        socket.connect(address)
    except zmq.ZMQError as error:
        socket.close()
        raise PhoticError(f"Cannot connect to '{address}': check the address and the key file.") from error
    return socket


def local_address(socket: zmq.Socket) -> str:
    """How a program on this machine reaches a listening socket."""
    return socket.getsockopt_string(zmq.LAST_ENDPOINT).replace("//0.0.0.0:", "//127.0.0.1:")
