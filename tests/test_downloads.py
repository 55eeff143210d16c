import gzip
import zipfile
from dataclasses import replace
from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest

import kbfactor
from kbfactor.data import named


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serve files on loopback as a named data set, with checksums to match."""
    root = tmp_path / "served"
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root))
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setattr(named, "HOST", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(name, files):
        download = named.DOWNLOADS[name]
        assert set(files) == set(download.sha256)
        (root / download.path).mkdir(parents=True)
        for file, content in files.items():
            (root / download.path / file).write_bytes(content)
        sums = {file: sha256(content).hexdigest() for file, content in files.items()}
        monkeypatch.setitem(named.DOWNLOADS, name, replace(download, sha256=sums))
        return root / download.path

    yield publish
    server.shutdown()
    server.server_close()


FILES = {"train.txt": b"a\tr\tb\nb\tr\tc\n", "valid.txt": b"a\tr\tc\n", "test.txt": b"c\tr\ta\n"}


def test_a_download_is_cached(publish):
    served = publish("umls", FILES)
    assert len(kbfactor.load_dataset("umls").train) == 2
    for file in served.iterdir():
        file.unlink()
    assert kbfactor.load_dataset("UMLS").test.to_numpy().tolist() == [["c", "r", "a"]]


def test_a_wrong_checksum_is_refused_and_not_kept(publish, tmp_path):
    (publish("umls", FILES) / "valid.txt").write_bytes(b"x\ty\tz\n")
    with pytest.raises(kbfactor.InputError, match="checksum"):
        kbfactor.load_dataset("umls")
    assert [path.name for path in (tmp_path / "cache/umls").iterdir()] == ["train.txt"]


def test_a_failed_download_names_the_way_round(publish, cli):
    (publish("umls", FILES) / "test.txt").unlink()
    result = cli("stats", "umls")
    assert result.exit_code == 2
    assert "404" in result.stderr
    assert "KBFACTOR_DATA" in result.stderr


def test_the_users_own_copy_comes_first(tmp_path, monkeypatch):
    (tmp_path / "wn18").mkdir()
    (tmp_path / "wn18/train.txt.gz").write_bytes(gzip.compress(b"007\tr\t7\n"))
    monkeypatch.setenv("KBFACTOR_DATA", str(tmp_path))
    assert list(kbfactor.load_dataset("wn18").entities) == ["007", "7"]


def test_nyt_needs_consent_and_holds_out_freebase_facts_only(publish, tmp_path):
    rows = [f"REL$/r\tNA\tplace {i}\tTrain\t1.0" for i in range(3000)]
    rows += ['path#a|<-b\t"A\tB\tTrain\t1.0', "REL$/r\tnot\ttrue\tTest\t0.0"]
    with zipfile.ZipFile(tmp_path / "archive.zip", "w") as archive:
        archive.writestr("naacl2013.txt", "\n".join(rows))
    publish("nyt-fb", {named.ARCHIVE: (tmp_path / "archive.zip").read_bytes()})

    with pytest.raises(kbfactor.InputError, match=r"New York Times.*--accept-terms"):
        kbfactor.load_dataset("nyt-fb")
    assert not (tmp_path / "cache").exists()
    data = kbfactor.load_dataset("nyt-fb", accept_terms=True)
    assert (len(data.train), len(data.valid), len(data.test)) == (30, 594, 2377)
    assert ['"A', "path#a|<-b", "B"] in data.train.to_numpy().tolist()
    assert kbfactor.load_dataset("nyt-fb").test.equals(data.test)
