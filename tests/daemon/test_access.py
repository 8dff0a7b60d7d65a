import json
import urllib.error
import urllib.request

import pytest
import zmq

import photic as library
from photic.errors import PhoticError
from tests.station import running_station


def fetch(url, body=None, **headers):
    request = urllib.request.Request(
        url, body, {name.replace("_", "-"): value for name, value in headers.items()}
    )
    try:
        with urllib.request.urlopen(request, timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def test_bad_requests_are_refused_and_other_pages_are_kept_out(tmp_path, counter):
    sample = json.dumps({"op": "send", "instrument": "counter", "words": ["sample", "x"]}).encode()
    refusals = [
        ([b"\xff\x00"], "malformed"),
        ([b'{"op": "explode"}'], "malformed"),
        ([b'{"op": "status", "token": 5}'], "malformed"),
        ([b'{"x":' + b"[" * 60_000], "malformed"),
        ([b" " * 100_000], "larger than the limit"),
        ([b"{}", b"{}"], "one frame"),
        ([b'{"op": "missed", "topic": "../x.y", "after": [0, 0], "before": [9, 9]}'], "no instrument"),
        ([sample], "needs the station's token"),
        ([b'{"op": "reload", "token": "guess"}'], "needs the station's token"),
    ]
    with running_station(tmp_path, counter, dashboard="127.0.0.1:0") as station:
        with zmq.Context() as context, context.socket(zmq.REQ) as socket:
            socket.connect(station.status()["control"])
            for frames, message in refusals:
                socket.send_multipart(frames)
                assert message in socket.recv_json()["error"]

        url, token = station.client.dashboard_url.split("/#token=")
        bearer = f"Bearer {token}"
        assert fetch(f"{url}/api/request", sample)[0] == 400
        assert "larger than" in fetch(f"{url}/api/request", b" " * 70_000, Authorization=bearer)[1]
        for foreign in (
            {"Origin": "https://example.org"},
            {"Sec_Fetch_Site": "same-site"},
            {"Host": "example.org"},
        ):
            assert fetch(f"{url}/api/request", sample, Authorization=bearer, **foreign)[0] == 403
            assert fetch(f"{url}/api/state", **foreign)[0] == 403
        assert station.instrument("counter")["command"] is None
        assert fetch(f"{url}/api/request", sample, Authorization=bearer, Origin=url)[0] == 200
        assert token not in fetch(f"{url}/api/state")[1]
        assert (
            'photic_instrument_up{instrument="counter",simulated="false"} 1.0' in fetch(f"{url}/metrics")[1]
        )
    assert token not in (station.data / "photic.log").read_text()


def test_on_a_network_only_listed_clients_get_in(tmp_path, counter, photic):
    for client in ("ship", "revoked"):
        assert photic("keys", tmp_path / "keys", "--client", client).status == 0
    (tmp_path / "keys/clients/revoked.public").unlink()
    key = tmp_path / "keys/ship.key"
    assert key.stat().st_mode & 0o077 == 0
    with running_station(
        tmp_path, counter, keys="keys", publish="tcp://0.0.0.0:*", dashboard="0.0.0.0:0"
    ) as station:
        address = station.status()["publish"].replace("127.0.0.1", "localhost")  # Not as the local user.
        remote = library.Client(address, key=key)
        assert len(remote.send("counter", "sample", "x")["numbers"]) == 3
        with library.subscribe("counter.readings", address, key=key, timeout_s=60) as messages:
            assert next(messages).topic == "counter.readings"
        for other_key in (None, tmp_path / "keys/revoked.key"):
            with pytest.raises(PhoticError, match="No station answers"):
                library.Client(address, key=other_key, timeout_s=1.5)

        url, token = remote.dashboard_url.split("/#token=")
        assert [fetch(f"{url}/{path}")[0] for path in ("api/state", "metrics")] == [401, 401]
        assert fetch(f"{url}/api/state", Authorization=f"Bearer {token}")[0] == 200
