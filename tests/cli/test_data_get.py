"""`plumb data get`, against a server on loopback that each test starts."""

import hashlib
import json
import re
import shlex
import shutil
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from cli.terminal import on_terminal


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path.startswith("/moved/"):
            self.send_response(302)
            self.send_header("Location", self.path.removeprefix("/moved"))
            self.end_headers()
        elif (contents := self.server.files.get(self.path)) is None:
            self.send_error(404)
        else:
            self.send_response(200)
            self.end_headers()
            time.sleep(self.server.delay)
            self.wfile.write(contents)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.files, running.requests, running.delay = {}, [], 0
        running.url = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


@pytest.fixture
def get(server, tmp_path, idx):
    """The command that downloads the IDX set, as an archive that has moved."""
    contents = server.files["/digits.tar.gz"] = Path(shutil.make_archive("digits", "gztar", idx)).read_bytes()
    file = {
        "url": f"{server.url}/moved/digits.tar.gz",
        "bytes": len(contents),
        "sha256": hashlib.sha256(contents).hexdigest(),
    }
    (tmp_path / "sets.json").write_text(json.dumps({"digits": {"about": "Bands", "files": [file]}}))
    return ["data", "get", "digits", "--catalogue", "sets.json"]


def test_a_set_is_downloaded_once_and_trains(plumb, server, get, mlp):
    assert plumb(*get).stdout.endswith("use it with --data digits\n")
    assert "test accuracy" in plumb("train", mlp, "--data", "digits").stdout
    assert "already there" in plumb(*get).stdout
    assert server.requests == ["/moved/digits.tar.gz", "/digits.tar.gz"]
    assert "Bands" in plumb("data", "list", "--catalogue", "sets.json").stdout


def test_ssl_cert_file_names_the_certificates_to_trust(plumb, fails, server, get, monkeypatch):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out own.pem"
    names = "-subj /CN=own -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), *names.split()], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("own.pem", "key.pem")
    server.get_request = lambda: (context.wrap_socket(server.socket.accept()[0], server_side=True), None)
    command = [*get, "--mirror", server.url.replace("http", "https")]
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    fails(command, "certificate", "SSL_CERT_FILE", status=1)
    monkeypatch.setenv("SSL_CERT_FILE", "own.pem")
    assert "is downloaded" in plumb(*command).stdout


def test_a_terminal_gets_a_bar(plumb_binary, server, get):
    server.delay = 0.3
    assert re.search(r"digits.tar.gz \[[#-]+\] +\d+%  .* of .*KiB", on_terminal([plumb_binary, *get], 100))


def test_a_wrong_download_is_not_kept(fails, server, get):
    right = server.files.pop("/digits.tar.gz")
    fails(get, "404", "--mirror", status=1)
    for contents, cause in [(right[:-1], "checksum"), (right[::-1], "checksum"), (right + b"x", "more than")]:
        server.files["/digits.tar.gz"] = contents
        fails(get, "digits.tar.gz", cause, status=1)
    assert list(Path("digits").iterdir()) == []


def test_a_file_of_the_users_is_not_replaced(fails, server, get):
    Path("digits.tar.gz").write_text("mine")
    fails([*get, "--out", "."], "digits.tar.gz", "already there")
    assert (Path("digits.tar.gz").read_text(), server.requests) == ("mine", [])


def test_a_mirror_must_have_the_published_files(plumb, fails, server):
    assert "fashion-mnist" in plumb("data", "list").stdout
    server.files["/sets/nyc_taxi.csv"] = b"timestamp,value"
    fails(["data", "get", "taxi", "--mirror", f"{server.url}/sets"], "checksum", status=1)
    fails(["data", "get", "taxis", "--mirror", server.url], "taxis", "cifar10")


def test_a_catalogue_cannot_name_other_places(fails, server, get):
    file = json.loads(Path("sets.json").read_text())["digits"]["files"][0]
    for catalogue, cause in [
        ({"../digits": {"files": [file]}}, "folder"),
        ({"digits": {"files": [file | {"url": f"{server.url}/.."}]}}, "a file's name"),
        ({"digits": {"files": [file | {"url": Path("digits.tar.gz").resolve().as_uri()}]}}, "http"),
        ({"digits": {"files": [file | {"sha256": "12"}]}}, "64 digits"),
        ([], "not a catalogue"),
    ]:
        Path("sets.json").write_text(json.dumps(catalogue))
        fails(get, cause)
    assert server.requests == []


def test_missing_data_gives_the_command(plumb, fails, tmp_path, mlp):
    path = tmp_path / "Ann's $HOME" / "Fashion_MNIST"
    message = plumb("train", "cnn-mnist", "--data", path, check=False).stderr
    assert shlex.split(message.split("`")[1]) == ["plumb", "data", "get", "fashion-mnist", "--out", str(path)]
    fails(["train", "cnn-mnist", "--data", "cifar100"], "`plumb data get cifar100`", cwd=tmp_path)
    fails(["train", "lstm-imdb", "--data", tmp_path / "reviews"], "plumb data get imdb")
    fails(["train", mlp, "--data", tmp_path / "absent"], "plumb data list")
    fails(["train", "lstm-glove", "--data", tmp_path, "--word-vectors", path], "plumb data get glove")
