"""Data in several files: folders, lists of files and archives."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import pytest
from conftest import as_set

import kbfactor
from kbfactor import InputError

SPLITS = {"train": "a\tr\tb\nb\tr\tc\nc\tq\ta\n", "valid": "a\tr\tc\n", "test": "b\tq\ta\n"}
EXPECTED = [{tuple(line.split()) for line in text.splitlines()} for text in SPLITS.values()]


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def pack(path, files):
    contents = {
        name: body.encode() if isinstance(body, str) else body for name, body in files.items()
    }
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in contents.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(
        path, "w:" + {".tar": "", ".tgz": "gz"}.get(path.suffix, path.suffix[1:])
    ) as archive:
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def splits(source, **options):
    data = kbfactor.load_dataset(source, **options)
    return [as_set(data.train), as_set(data.valid), as_set(data.test)]


def facts(source, **options):
    return set.union(*splits(source, **options))


@pytest.mark.parametrize(
    "names",
    [
        ("train.txt", "val.txt", "test.txt"),
        ("wn-train.tsv", "wn-dev.tsv", "wn-test.tsv"),
        ("Training_set.csv", "Validation_set.csv", "Testing_set.csv"),
        ("train_facts.txt", "valid.txt", "test_triples.txt"),
        ("train", "valid", "test"),
    ],
)
def test_names_of_splits(tmp_path, names):
    write(tmp_path, dict(zip(names, SPLITS.values(), strict=True)))
    assert splits(tmp_path) == splits([tmp_path / name for name in names]) == EXPECTED


def test_a_data_file_that_is_not_read_is_named(tmp_path, caplog):
    others = dict.fromkeys(["val.txt", "old-train.txt", "test_hard.txt", "README.txt"], "x\ty\tz\n")
    write(tmp_path, {f"{split}.txt": text for split, text in SPLITS.items()} | others)
    assert splits(tmp_path) == EXPECTED
    assert "also holds ['old-train.txt', 'test_hard.txt', 'val.txt'], from" in caplog.text


@pytest.mark.parametrize(
    "files",
    [
        {
            "entity2id.txt": "3\nb\t0\nc\t1\na\t2\n",
            "relation2id.txt": "2\nq 0\nr 1\n",
            "train2id.txt": "3\n2 0 1\n0 1 1\n1 2 0\n",
            "valid2id.txt": "1\n2 1 1\n",
            "test2id.txt": "1\n0 2 0\n",
        },
        {
            "entity_ids.del": "0\tb\n1\tc\n2\ta\n",
            "relation_ids.del": "0\tq\n1\tr\n",
            "train.del": "2\t1\t0\n0\t1\t1\n1\t0\t2\n",
            "valid.del": "2\t1\t1\n",
            "test.del": "0\t0\t2\n",
        },
    ],
    ids=["OpenKE", "LibKGE"],
)
def test_folders_of_ids(tmp_path, caplog, files):
    assert splits(write(tmp_path, files)) == splits(pack(tmp_path / "_.zip", files)) == EXPECTED
    assert "also holds" not in caplog.text
    entities, _, train, *_ = files
    assert facts(tmp_path / train) == EXPECTED[0]
    write(tmp_path, {entities: files[entities].replace("2", "7")})
    with pytest.raises(InputError, match=f"the head '2' is not in {entities}"):
        splits(tmp_path)


def test_one_relation_in_each_file(tmp_path, caplog, cli):
    files = {"r.csv": "from,to\na,b\nb,c\n", "q.tsv": "c\ta\n", "people.csv": "id,name\na,Ann\n"}
    write(tmp_path, files | {"README.txt": "Two relations\n"})
    paths = [tmp_path / "r.csv", tmp_path / "q.tsv"]
    assert facts(tmp_path) == facts(paths) == EXPECTED[0]
    assert "also holds ['people.csv']" in caplog.text
    assert json.loads(cli("stats", *paths, "--json").stdout)["relations"] == 2
    assert kbfactor.load_dataset(paths).inputs == paths


def test_splits_of_pairs_share_the_folders_name(tmp_path):
    (folder := tmp_path / "cites").mkdir()
    write(folder, {"train.txt": "a b\nb c\n", "test.txt": "a c\n"})
    assert splits(folder)[2] == {("a", "cites", "c")}
    with pytest.raises(InputError, match=r"test\.txt has none"):
        splits(write(folder, {"train.txt": SPLITS["train"]}))


def test_id_spaces_are_decided_once_for_all_files_and_names(tmp_path):
    top = ":START_ID(Person),:END_ID(Film),:TYPE\n"
    write(tmp_path, {"train.csv": top + "1,2,IN\n", "test.csv": top + "2,3,IN\n"})
    assert splits(tmp_path)[::2] == [{("Person:1", "IN", "Film:2")}, {("Person:2", "IN", "Film:3")}]

    people, films = "n:ID(Person){label:Actor},name\n1,Ann\n2,Bob\n", ":ID(Film),title\n2,Heat\n"
    write(tmp_path, {"people.csv": people, "films.csv": films})
    nodes = [tmp_path / "people.csv", tmp_path / "films.csv"]
    names = kbfactor.load_dataset(tmp_path / "train.csv", names=nodes).names
    assert names.entities == {"Person:1": "Ann", "Film:2": "Heat"}
    assert names.kinds == {"Person:1": "Actor"}


def test_split_keeps_the_negatives(tmp_path):
    rows = [("a", "r", "b", 1), ("b", "r", "c", 1), ("a", "r", "c", 0)]
    kbfactor.split(rows, out=tmp_path)
    data = kbfactor.load_dataset(tmp_path)
    assert (len(data.train), as_set(data.decode(data.negatives))) == (2, {("a", "r", "c")})
    kbfactor.split(rows[:2], out=tmp_path, overwrite=True)
    assert len(kbfactor.load_dataset(tmp_path).negatives) == 0


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_files(tmp_path, module):
    path = tmp_path / f"a.nt.{ {gzip: 'gz', bz2: 'bz2', lzma: 'xz'}[module] }"
    path.write_bytes(packed := module.compress(b"<a> <r> <b> ."))
    assert facts(path) == {("a", "r", "b")}
    path.write_bytes(packed[:-9])
    with pytest.raises(InputError, match="Cannot read"):
        facts(path)


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz", "a.tar.bz2", "a.tar.xz"])
def test_an_archive_is_a_file_or_a_folder(tmp_path, name):
    litter = {"README.txt": "Read me", "__MACOSX/._train.txt": "\0"}
    one = pack(tmp_path / name, {"./data/a.jsonl.gz": gzip.compress(b'["a", "r", "b"]')} | litter)
    assert facts(one) == {("a", "r", "b")}
    path = pack(tmp_path / name, {f"wn/{s}.txt": text for s, text in SPLITS.items()} | litter)
    assert splits(path) == splits(path / "wn") == EXPECTED
    assert facts(path / "wn/test.txt") == EXPECTED[2]
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["a.zip", "a.tar"])
def test_no_path_in_an_archive_reaches_outside_it(tmp_path, name):
    outside = write(tmp_path, {"outside.txt": SPLITS["train"]}) / "outside.txt"
    for member in ("../outside.txt", str(outside)):
        with pytest.raises(InputError, match="points outside"):
            facts(pack(tmp_path / name, {member: SPLITS["test"]}))


def test_a_link_in_an_archive_is_not_followed(tmp_path):
    write(tmp_path, {"outside.txt": SPLITS["train"]})
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link = tarfile.TarInfo("a.txt")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "outside.txt")
        archive.addfile(link)
    with pytest.raises(InputError, match="holds 0 data files"):
        facts(tmp_path / "a.tar")


@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
@pytest.mark.parametrize(
    ("limit", "value", "files"),
    [
        ("MAX_BYTES", 50_000, {"a.txt": "a\tr\tb\n" * 6000, "b.txt": "a\tr\tb\n" * 6000}),
        ("MAX_BYTES", 50_000, {"a.txt.gz": gzip.compress(b"a\tr\tb\n" * 10_000)}),
        ("MAX_ROWS", 5000, {"a.txt": "a\tr\tb\n" * 6000}),
        (
            "LONGEST_LINE",
            1000,
            {"a.txt": "a\tr\tb\n" * 100 + "a\tr\t" + "b" * 1100 + "\na\tr\tb\n"},
        ),
        ("MAX_ARCHIVE_ENTRIES", 2, dict.fromkeys(["a.txt", "b.txt", "c.txt"], "a\tr\tb\n")),
    ],
    ids=["together", "packed twice", "rows", "line", "entries"],
)
def test_the_limits_hold_inside_archives(tmp_path, monkeypatch, name, limit, value, files):
    monkeypatch.setattr(f"kbfactor.data.formats.files.{limit}", value)
    with pytest.raises(InputError, match="past the limit"):
        facts(pack(tmp_path / name, files))
