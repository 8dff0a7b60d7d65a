"""Read back the messages that a subscriber missed."""

from photic.daemon.requests import Missed
from photic.formats.message import encode_message
from photic.formats.store import Store
from photic.instruments.results import read_messages

_REPLY_BYTES = 32 << 20
_REPLY_FRAMES = 100_000


def missed_messages(store: Store, request: Missed) -> list[list[bytes]]:
    """The first of them, up to a bounded size. The subscriber asks again for the rest."""
    messages: list[list[bytes]] = []
    size_bytes = frames = 0
    for message in read_messages(store, request.topic.partition(".")[2], request.after):
        if message.position >= request.before:
            break
        messages.append(encode_message(message))
        size_bytes += sum(map(len, messages[-1]))
        frames += len(messages[-1])
        is_last = message.position == (request.before[0], request.before[1] - 1)
        if is_last or size_bytes > _REPLY_BYTES or frames > _REPLY_FRAMES:
            break
    return messages
