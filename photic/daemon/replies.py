"""The answer to a request, on the control socket and between processes: a value, or an error."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from photic.errors import PhoticError, UsageError, describe

log = logging.getLogger(__name__)


def reply_of(work: Callable[[], Any]) -> dict[str, Any]:
    try:
        return {"ok": True, "value": work()}
    except Exception as error:
        if not isinstance(error, PhoticError | OSError):
            log.exception("A request failed.")
        return {"ok": False, "error": describe(error), "usage": isinstance(error, UsageError)}


def value_of(reply: Mapping[str, Any]) -> Any:
    if not reply["ok"]:
        raise (UsageError if reply["usage"] else PhoticError)(reply["error"])
    return reply["value"]
