import dataclasses
import hashlib
import http.server
import threading
import zipfile

import pytest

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
