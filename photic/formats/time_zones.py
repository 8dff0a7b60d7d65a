"""Time zones as users name them."""

import zoneinfo
from datetime import UTC, datetime

from photic.errors import PhoticError, UsageError


def check_timezone(name: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo("UTC" if name.upper() == "UTC" else name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(f"'{name}' is not a time zone. Use a name such as UTC or Europe/Paris.") from None


def utc_ns(time: datetime, timezone: str | None) -> tuple[int, bool]:
    """Nanoseconds since 1970, and whether they are UTC. A time without a zone is in `timezone`."""
    if time.tzinfo is None and timezone:
        time = time.replace(tzinfo=check_timezone(timezone))
    seconds = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    if not 0 <= seconds < 2**32:
        raise PhoticError(f"{time:%Y-%m-%d} is not a date on which it could have been measured.")
    return round(seconds * 1e6) * 1000, time.tzinfo is not None
