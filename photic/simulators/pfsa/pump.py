"""A Longer BT100-2J. Like the real one it has no watchdog, and runs on when its host dies."""

from photic.simulators.serving import Wire

USUAL_RPM = 50.0


class SimulatedPump:
    """Serve it with `TcpServer`: a pseudo-terminal may refuse its even parity."""

    def __init__(self, bus_address: int = 1, *, echoes: bool = False) -> None:
        self.running = False
        self.rpm = 0.0
        self.clockwise = True
        self._bus_address = bus_address
        self._echoes = echoes

    def relative_speed(self) -> float:
        return self.running * self.rpm / USUAL_RPM

    def __call__(self, wire: Wire) -> None:
        while True:
            while wire.receive_exactly(1) != b"\xe9":
                pass
            address, length = _receive_byte(wire), _receive_byte(wire)
            payload = bytes(_receive_byte(wire) for _ in range(length))
            is_sound = _receive_byte(wire) == _parity([address, length, *payload])
            if self._echoes:
                wire.send(_frame(address, payload))
            if is_sound and address == self._bus_address and (reply := self._obey(payload)):
                wire.send(_frame(address, reply))

    def _obey(self, payload: bytes) -> bytes | None:
        if payload == b"RJ":
            return payload + round(self.rpm * 10).to_bytes(2, "big") + bytes([self.running, self.clockwise])
        if payload[:2] == b"WJ" and len(payload) == 6:
            self.rpm = int.from_bytes(payload[2:4], "big") / 10
            self.running, self.clockwise = payload[4] & 1 == 1, payload[5] == 1
            return b"WJ"
        return None


def _receive_byte(wire: Wire) -> int:
    byte = wire.receive_exactly(1)[0]
    return byte + wire.receive_exactly(1)[0] if byte == 0xE8 else byte


def _parity(values: list[int]) -> int:
    parity = 0
    for value in values:
        parity ^= value
    return parity


def _frame(address: int, payload: bytes) -> bytes:
    values = [address, len(payload), *payload]
    frame = [0xE9]
    for value in [*values, _parity(values)]:
        frame += [0xE8, value - 0xE8] if value in (0xE8, 0xE9) else [value]
    return bytes(frame)
