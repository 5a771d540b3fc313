# SPDX-License-Identifier: GPL-2.0-or-later
"""Fetching when Debian cannot help, against a server on this machine."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import toy
from amdvi_lab.errors import LabError

TARBALL = toy.tarball()
SHA256 = hashlib.sha256(TARBALL).hexdigest()


@pytest.fixture
def site(cache):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in server.files:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Length", len(server.files[self.path]) + server.withheld)
            self.end_headers()
            self.wfile.write(server.files[self.path])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {
            "/toy-1.2.3.tar.xz": TARBALL,
            "/sums": f"{SHA256}  toy-1.2.3.tar.xz\n".encode(),
        }
        server.withheld = 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_release_is_fetched_once(site):
    source = toy.upstream(site.url).fetch()
    assert (source.version, source.sha256, source.tarball.read_bytes()) == (
        "1.2.3",
        SHA256,
        TARBALL,
    )
    site.files.clear()
    assert toy.upstream(site.url).fetch() == source


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda site: site.files.pop("/toy-1.2.3.tar.xz"), "Not Found; set AMDVI_LAB_TOY_TARBALL"),
        (lambda site: setattr(site, "withheld", 10), "cut short"),
        (
            lambda site: site.files.update({"/toy-1.2.3.tar.xz": toy.tarball("1.2.4")}),
            "does not match",
        ),
    ],
)
def test_bad_download_leaves_nothing(site, cache, spoil, message):
    spoil(site)
    with pytest.raises(LabError, match=message):
        toy.upstream(site.url).fetch()
    assert list((cache / "downloads").iterdir()) == []


def test_users_url_and_checksum(site, monkeypatch):
    monkeypatch.setenv("AMDVI_LAB_TOY_TARBALL", f"{site.url}/toy-1.2.3.tar.xz")
    monkeypatch.setenv("AMDVI_LAB_TOY_SHA256", SHA256.upper())
    assert toy.upstream().fetch().version == "1.2.3"
    monkeypatch.setenv("AMDVI_LAB_TOY_SHA256", "0" * 64)
    with pytest.raises(LabError, match=f"has SHA-256 {SHA256}"):
        toy.upstream().fetch()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (toy.tarball("1.20.0"), r"1\.2\.x is needed"),
        (TARBALL[:-20], "damaged"),
        (b"<html>", "damaged"),
    ],
    ids=["other series", "truncated", "foreign"],
)
def test_users_file_is_checked(cache, tmp_path, monkeypatch, content, message):
    file = tmp_path / "mine.tar.xz"
    monkeypatch.setenv("AMDVI_LAB_TOY_TARBALL", str(file))
    file.write_bytes(toy.tarball("1.2.9"))
    assert toy.upstream().fetch().version == "1.2.9"
    file.write_bytes(content)
    with pytest.raises(LabError, match=message):
        toy.upstream().fetch()
