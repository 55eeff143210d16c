import gzip

import pandas as pd
import pytest

from kbfactor import InputError
from kbfactor.data.reading import frame_triples, read_triples

FACTS = [["007", "NA", "nan"], ["1e3", "null", "São Tomé, city"], ["7", "NA", "1000.0"]]
TSV = "".join("\t".join(fact) + "\n" for fact in FACTS)
CSV = '007,NA,nan\n1e3,null,"São Tomé, city"\n7,NA,1000.0\n'


def read(folder, content, name="facts.tsv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_triples(folder / name).to_numpy().tolist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", TSV),
        ("bom.tsv", "\ufeff" + TSV),
        ("crlf.tsv", TSV.replace("\n", "\r\n")),
        ("cr.tsv", TSV.replace("\n", "\r")),
        ("no-last-newline.tsv", TSV.rstrip()),
        ("blank-rows.tsv", "\n" + TSV.replace("\n", "\n\t\t\n")),
        ("spaces.tsv", TSV.replace("\t", " \t ")),
        ("trailing-tab.tsv", TSV.replace("\n", "\t\n")),
        ("quoted.tsv", TSV.replace("São Tomé, city", '"São Tomé, city"')),
        ("header.tsv", "Head\tRelation\tTail\n" + TSV),
        ("title.csv", "My facts,,\n\nsubject,predicate,object\n" + CSV),
        ("order.csv", "tail;head;relation\n" + "".join(f"{t};{h};{r}\n" for h, r, t in FACTS)),
        ("extra.tsv", "head\trelation\ttail\tscore\n" + TSV.replace("\n", "\t0.5\n")),
        ("comma.csv", CSV),
        ("comma.txt", CSV),
        ("spaces.csv", CSV.replace(',"', ', "').replace('"\n', '" \n')),
        ("semicolon.csv", TSV.replace("\t", ";")),
        ("packed.tsv.gz", gzip.compress(TSV.encode())),
    ],
)
def test_a_file_as_users_save_it(tmp_path, name, content):
    assert read(tmp_path, content, name) == FACTS


def test_a_stray_quote_in_a_tsv_is_part_of_the_label(tmp_path):
    rows = [['"Weird Al" Yankovic', "plays", '12" single'], ['"open', "r", "b"], ["c", "r", "d"]]
    assert read(tmp_path, "\n".join("\t".join(row) for row in rows)) == rows


def test_commas_in_labels_do_not_make_a_tsv_a_csv(tmp_path):
    with pytest.raises(InputError, match="line 2"):
        read(tmp_path, "a, x\tr\tb, y\nc, x\td, y\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tr\tb\n\nc\tr\n", r"facts\.tsv, line 3"),
        ("c\tr\na\tr\tb\n", "line 1"),
        ("a\tr\tb\nc\t\td\n", "line 2"),
        ("a\tr\tb\tc\n", "line 1: 4 cells"),
        ("a r b\n", "separated by tabs"),
        ('a,r,b\nc,r,"d\ne,r,f\n', "line 2"),
        ("a, x;r;b, y\n", "could be separated"),
        ("\n\n", "no triples"),
        ("head\trelation\ttail\n", "no triples"),
        ("source\tedge\ttarget\na\tr\tb\n", "header"),
        ("é\tr\tb\n".encode("latin-1"), "UTF-8"),
        ("a\tr\tb\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_files_are_named_with_their_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_cut_archive_is_an_error(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        read(tmp_path, gzip.compress(TSV.encode())[:-9], "facts.tsv.gz")


def test_frames_go_by_column_name_and_become_text():
    table = pd.DataFrame({"object": [2], "weight": [0.5], "Subject": [1], "predicate": ["r"]})
    assert frame_triples(table).to_numpy().tolist() == [["1", "r", "2"]]


def test_a_missing_cell_in_a_frame_does_not_become_the_label_nan():
    with pytest.raises(InputError, match="Row 1"):
        frame_triples(pd.DataFrame([["a", "r", "b"], ["a", "r", None]]))
