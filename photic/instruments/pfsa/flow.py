"""Keeps the pump doing what is wanted, and stops it whenever its source ends."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from photic.drivers.pump import Pump, PumpSettings, PumpState, open_pump
from photic.errors import DeviceError
from photic.instruments.base import Feed

_WATCH_S = 1.0
_TURN_S = 0.1
_OBEY_S = 4.0


class Flow:
    """The source's thread alone talks to the pump; commands tell that thread what they want."""

    def __init__(self, settings: PumpSettings) -> None:
        self._settings = settings
        self._changed = threading.Condition()
        self._is_wanted = settings.continuous
        self._is_pumping: bool | None = None  # None until the pump has answered the latest wish.
        self._interruptions = 0

    def stop_pump(self) -> None:
        """For when no source is running."""
        with open_pump(self._settings) as pump:
            pump.drive(False)

    def source(self, feed: Feed) -> None:
        with open_pump(self._settings) as pump:
            pump.state()
            feed.connected(pump.identity)
            if feed.stopping:  # Only a probe, which must not touch a pump that a station is using.
                return
            try:
                self._follow_wishes(pump, feed)
            finally:
                self._report(None, self._is_wanted, is_interruption=True)
                with suppress(DeviceError):  # If it is out of reach, the next connection stops it.
                    pump.drive(False)

    def _follow_wishes(self, pump: Pump, feed: Feed) -> None:
        ordered: bool | None = None
        recorded: PumpState | None = None
        while not feed.stopping:
            if ordered != (wanted := self._is_wanted):
                pump.drive(ordered := wanted)
            state = pump.state()
            if state != recorded:
                feed.record("pump", {"running": state.running, "rpm": state.rpm})
                recorded = state
            # A power cut, or a hand on its keypad.
            has_strayed = wanted and state != pump.pumping
            self._report(state.running and not has_strayed, wanted, is_interruption=has_strayed)
            if has_strayed:
                raise DeviceError(f"{pump.identity} should run at {pump.pumping.rpm:g} rpm, but does not.")
            self._rest(feed)

    def _rest(self, feed: Feed) -> None:
        deadline = time.monotonic() + _WATCH_S
        with self._changed:
            while self._is_pumping is not None and not feed.stopping and time.monotonic() < deadline:
                self._changed.wait(_TURN_S)

    def _report(self, is_pumping: bool | None, ordered: bool, *, is_interruption: bool) -> None:
        with self._changed:
            self._is_pumping = is_pumping if ordered == self._is_wanted else None
            self._interruptions += is_interruption
            self._changed.notify_all()

    def _want(self, on: bool) -> None:
        with self._changed:
            if on != self._is_wanted:
                self._is_wanted, self._is_pumping = on, None
                self._changed.notify_all()

    def switch(self, on: bool) -> None:
        """Start or stop the pump. A start that fails is withdrawn, so the pump never starts by surprise."""
        with self._changed:
            was_wanted = self._is_wanted
            self._want(on)
            if not self._changed.wait_for(lambda: self._is_pumping == on, _OBEY_S):
                self._want(on and was_wanted)
                raise DeviceError(
                    f"The pump on {self._settings.address} did not {'start' if on else 'stop'}."
                )

    @contextmanager
    def pumping(self) -> Iterator[Callable[[], None]]:
        """Pump while the block lasts. Yields a check, which raises if the flow has been interrupted."""
        was_wanted = self._is_wanted
        self.switch(True)
        interruptions = self._interruptions

        def check() -> None:
            if self._interruptions != interruptions:
                raise DeviceError("The pump stopped or was lost, so the sample was cut short.")

        try:
            yield check
        finally:
            self._want(was_wanted)
