"""What is wrong with the station itself: silent instruments, lasting losses and the disk."""

from collections.abc import Iterator
from typing import Any

import msgspec

from photic.daemon.alerts.alert import Alert
from photic.daemon.alerts.rules import DISK, Health

_CALM_SHARE = 0.25  # Of `silence_s`: how long an instrument must be well before its trouble is forgotten.


class Trouble(msgspec.Struct):
    """One instrument's. A moment of health, or a rest in its duty cycle, does not end it."""

    down_s: float = 0.0
    up_s: float = 0.0
    losing_s: float = 0.0
    lossless_s: float = 0.0
    lost: int = 0

    def advance(self, own: dict[str, Any], step_s: float, calm_s: float) -> None:
        if own["state"] == "resting":
            return
        if own["state"] == "running":
            self.up_s += step_s
            if self.up_s >= calm_s:
                self.down_s = self.up_s = 0.0
        else:
            self.down_s += step_s
            if own["state"] != "connecting":  # Which every cycle begins with.
                self.up_s = 0.0
        lost, self.lost = self.lost, sum(own["losses"].values())
        self.lossless_s = 0.0 if self.lost > lost else self.lossless_s + step_s
        self.losing_s = self.losing_s + step_s if self.lossless_s < calm_s and self.lost else 0.0


def health_alerts(
    troubles: dict[str, Trouble], status: dict[str, Any], health: Health, step_s: float, has_disk_alert: bool
) -> Iterator[Alert]:
    """Advance `troubles` by one status, and yield the alerts that hold."""
    instruments = status["instruments"]
    for name, own in instruments.items():
        trouble = troubles.setdefault(name, Trouble())
        trouble.advance(own, step_s, _CALM_SHARE * health.silence_s)
        if trouble.down_s > health.silence_s:
            text = f"{name} has been down for {trouble.down_s:.0f} s, and is {own['state']}. {own['detail']}"
            yield Alert(f"{name}.silence", "silent", text.strip(), simulated=own["simulated"])
        if trouble.losing_s > health.silence_s:
            losses = ", ".join(f"{count} {reason}" for reason, count in own["losses"].items())
            text = f"{name} has been losing data for {trouble.losing_s:.0f} s: {losses}."
            yield Alert(f"{name}.losses", "losing data", text, simulated=own["simulated"])
    errors = [own["disk_error"] for own in instruments.values() if own.get("disk_error")]
    free_gb = status["free_bytes"] / 1e9
    if errors:
        yield Alert(DISK, "failing", f"Data is not being stored: {errors[0]}.", 2, status["simulated"])
    elif free_gb < health.low_disk_gb * (1.1 if has_disk_alert else 1):
        yield Alert(DISK, "low", f"Only {free_gb:.2f} GB of the disk is free.", 1, status["simulated"])
