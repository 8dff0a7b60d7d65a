"""What can be asked of a running station. On the control socket, each is one JSON object, named by `op`."""

from typing import Annotated, ClassVar

import msgspec

from photic.errors import UsageError

MAX_REQUEST_BYTES = 64 << 10

Name = Annotated[str, msgspec.Meta(max_length=200)]
Text = Annotated[str, msgspec.Meta(max_length=4096)]


class Request(msgspec.Struct, tag_field="op", tag=str.lower, forbid_unknown_fields=True, kw_only=True):
    needs_token: ClassVar[bool] = False
    token: Name = ""


class Status(Request):
    pass


class Commands(Request):
    instrument: Name


class Outcome(Request):
    instrument: Name
    id: Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Missed(Request):
    """The stored messages after one position and before another."""

    topic: Name
    after: tuple[int, int]
    before: tuple[int, int]


class Send(Request):
    needs_token = True
    instrument: Name
    words: Annotated[list[Text], msgspec.Meta(max_length=200)]
    base: Text = ""
    """The folder from which paths in the words start; by default, the configuration's."""


class Acknowledge(Request):
    needs_token = True
    alert: Name


class Reload(Request):
    needs_token = True


_decode = msgspec.json.Decoder(Status | Commands | Outcome | Missed | Send | Acknowledge | Reload).decode


def check_size(encoded: bytes) -> bytes:
    if len(encoded) > MAX_REQUEST_BYTES:
        raise UsageError(f"The request is larger than the limit of {MAX_REQUEST_BYTES >> 10} KiB.")
    return encoded


def decode_request(encoded: bytes) -> Request:
    try:
        return _decode(check_size(encoded))
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise UsageError(f"The request is malformed: {str(error)[:200]}") from None
