import dataclasses
import hashlib
import http.server
import random
import threading
import zipfile
from types import SimpleNamespace

import pytest

from actlib.data_prep.audio import transfer
from actlib.data_prep.audio.download import Archives, fetch
from actlib.errors import UserError


@pytest.fixture
def server(tmp_path):
    """Serves two small archives on loopback. Gives their description, and the list of what was requested."""
    (served := tmp_path / "served").mkdir()
    for part, name in (("meta", "set/meta.csv"), ("audio.1", "set/audio/a.wav"), ("escape", "../outside.txt")):
        with zipfile.ZipFile(served / f"{part}.zip", "w") as archive:
            archive.writestr(name, part)
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=served)

        def log_message(self, *_):
            requests.append(self.path)

    def archives(*parts):
        md5 = {part: hashlib.md5((served / f"{part}.zip").read_bytes()).hexdigest() for part in parts}
        return Archives(f"http://127.0.0.1:{host.server_port}/{{}}.zip", md5, 1000, 1000, "Terms of use.")

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as host:
        threading.Thread(target=host.serve_forever, args=[0.01], daemon=True).start()
        yield archives, requests
        host.shutdown()


def test_archives_are_verified_unpacked_and_fetched_once(server, tmp_path, capfd):
    archives, requests = server
    fetch(archives("meta", "audio.1"), tmp_path / "data")
    (tmp_path / "data/archives/meta.zip").write_text("cut")
    fetch(archives("meta", "audio.1"), tmp_path / "data")
    assert requests == ["/meta.zip", "/audio.1.zip", "/meta.zip"]
    assert (tmp_path / "data/set/audio/a.wav").read_text() == "audio.1"
    assert "Terms of use." in capfd.readouterr().err


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("meta", {"md5": {"meta": "0" * 32}}, "wrong checksum"),
        ("meta", {"md5": {"absent": "0" * 32}}, "could not be fetched"),
        ("meta", {"packed_bytes": 1e18}, "free"),
        ("meta", {"unpacked_bytes": 1}, "more than the whole data set"),
        ("escape", {}, "leads out"),
    ],
)
def test_a_failure_is_named_and_unpacks_nothing(server, tmp_path, part, change, message):
    with pytest.raises(UserError, match=message):
        fetch(dataclasses.replace(server[0](part), **change), tmp_path / "data")
    assert not (tmp_path / "data/set").exists()
    assert not (tmp_path / "outside.txt").exists()


CONTENT = random.Random(0).randbytes(300_000)
MD5 = hashlib.md5(CONTENT).hexdigest()


@pytest.fixture
def moody(monkeypatch):
    """A server on loopback that answers each request in the next of its moods, and then as it should."""
    state = SimpleNamespace(moods=[], starts=[], pauses=[])
    monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=state.pauses.append))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            mood = state.moods.pop(0) if state.moods else None
            state.starts.append(start := int(self.headers.get("Range", "bytes=0-")[6:-1]))
            start = 0 if mood == "no ranges" else start
            if "python-requests" in self.headers["User-Agent"]:
                mood = (403, None)
            elif start >= len(CONTENT):
                mood = (416, None)
            status, wait = mood if isinstance(mood, tuple) else (206 if start else 200, None)
            body = CONTENT[start:] if status < 300 else b""
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            if wait:
                self.send_header("Retry-After", wait)
            self.end_headers()
            self.wfile.write(body[: 1 << 16] if mood == "drop" else body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as host:
        threading.Thread(target=host.serve_forever, args=[0.01], daemon=True).start()
        state.url = f"http://127.0.0.1:{host.server_port}/a.zip"
        yield state
        host.shutdown()


@pytest.mark.parametrize(
    ("moods", "starts", "pauses"),
    [
        ([], [0], []),
        ([(429, "120"), (403, None), (503, "soon")], [0] * 4, [120, 5, 15]),
        (["drop", "drop"], [0, 65_536, 131_072], [2, 2]),
        (["drop", "no ranges"], [0, 65_536], [2]),
    ],
)
def test_a_busy_server_is_waited_for_and_a_dropped_file_goes_on(moody, tmp_path, moods, starts, pauses):
    moody.moods += moods
    transfer.download(moody.url, MD5, tmp_path / "a.zip")
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"a.zip": CONTENT}
    assert (moody.starts, moody.pauses) == (starts, pauses)


@pytest.mark.parametrize(("moods", "message"), [([(503, None)] * 6, "to go on"), ([(429, "7200")], "in 2.0 h")])
def test_the_next_command_goes_on_where_one_gave_up(moody, tmp_path, moods, message):
    moody.moods += ["drop", *moods]
    with pytest.raises(UserError, match=message):
        transfer.download(moody.url, MD5, tmp_path / "a.zip")
    transfer.download(moody.url, MD5, tmp_path / "a.zip")
    assert moody.starts.count(0) == 1
    assert (tmp_path / "a.zip").read_bytes() == CONTENT


@pytest.mark.parametrize(("left", "starts"), [(CONTENT, [300_000]), (b"torn", [4, 0])], ids=["whole", "torn"])
def test_what_an_earlier_command_left_is_checked(moody, tmp_path, left, starts):
    (tmp_path / "a.zip.part").write_bytes(left)
    transfer.download(moody.url, MD5, tmp_path / "a.zip")
    assert ((tmp_path / "a.zip").read_bytes(), moody.starts) == (CONTENT, starts)
