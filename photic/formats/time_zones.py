"""Time zones as users name them."""

import zoneinfo

from photic.errors import UsageError


def check_timezone(name: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo("UTC" if name.upper() == "UTC" else name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(f"'{name}' is not a time zone. Use a name such as UTC or Europe/Paris.") from None
