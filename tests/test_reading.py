import gzip
import re

import pandas as pd
import pytest

import kbfactor
from kbfactor import InputError
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.triples import read_questions, read_triples

FACTS = [["007", "NA", "nan"], ["1e3", "null", "São Tomé, city"], ["7", "NA", "1000.0"]]
TSV = "".join("\t".join(fact) + "\n" for fact in FACTS)
CSV = '007,NA,nan\n1e3,null,"São Tomé, city"\n7,NA,1000.0\n'


def triples(source, **options):
    return read_triples(source, ReadOptions(**options)).triples.to_numpy().tolist()


def read(folder, content, name="facts.tsv", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return triples(folder / name, **options)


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
        ("mac.tsv", TSV.replace("ã", "a\u0303").replace("o T", "o\xa0T")),
        ("comma.csv", CSV),
        ("comma.txt", CSV),
        ("spaces.csv", CSV.replace(',"', ', "').replace('"\n', '" \n')),
        ("semicolon.csv", TSV.replace("\t", ";")),
        ("packed.tsv.gz", gzip.compress(TSV.encode(), mtime=0)),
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
        ("a:r:b\n", "separated by tabs"),
        ('a,r,b\nc,r,"d\ne,r,f\n', "line 2"),
        ("a, x;r;b, y\n", "could be separated"),
        ("\n\n", "no triples"),
        ("head\trelation\ttail\n", "no triples"),
        ("source\tweight\ttarget\na\tr\tb\n", "header"),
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
    assert triples(table) == [["1", "r", "2"]]


def test_a_missing_cell_in_a_frame_does_not_become_the_label_nan():
    with pytest.raises(InputError, match="Row 1"):
        triples(pd.DataFrame([["a", "r", "b"], ["a", "r", None]]))


def test_whole_numbers_stay_whole_in_a_column_that_a_gap_made_floats():
    table = pd.DataFrame({"head": [1, 2], "relation": "r", "tail": [2, None]})
    assert triples(table, skip_bad_rows=True) == [["1", "r", "2"]]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("source metaedge target", "a r b"),
        (":START_ID :END_ID :TYPE", "a b r"),
        ("id:START_ID(Person) type id:END_ID(Person) :TYPE", "a x b r"),
        ("id subject predicate object relation source", "7 a r b RO:1 PubMed"),
        ("TAIL Head RELATION", "b a r"),
        ("#source_id target_id edge_type", "a b r"),
        ("from to relationship", "a b r"),
        ("node1 label node2", "a r b"),
        ("?s ?p ?o", "a r b"),
        ("source source_type type target target_type", "a x r b y"),
    ],
)
def test_real_headers_set_the_columns(tmp_path, header, row):
    assert read(tmp_path, f"{header}\n{row}\n".replace(" ", ","), "facts.csv") == [["a", "r", "b"]]
    assert triples(pd.DataFrame([row.split()], columns=header.split())) == [["a", "r", "b"]]


@pytest.mark.parametrize(
    "header",
    [
        "source,type,target,relation",
        "Source,Target,Type,Label",
        "source,target,weight",
        "head,relation,tail,tail",
        "head,relation,tail,subject,predicate,object",
        "drug,effect,disease,year",
    ],
)
def test_an_unclear_header_is_refused_with_columns_that_work(tmp_path, header):
    width = header.count(",") + 1
    content = f"{header}\n{','.join('uvwxyz'[:width])}\n"
    with pytest.raises(InputError, match="--columns") as refusal:
        read(tmp_path, content, "facts.csv")
    columns = re.search(r"--columns ([\w,]+)", str(refusal.value))[1]
    (fact,) = read(tmp_path, content, "facts.csv", columns=columns)
    assert set(fact) < set("uvwxyz")


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("Export\nyear,Disease,drug,how\n1,b,a,r\n", "drug,how,disease"),
        ("1,b,a,r\n", "3,4,2"),
        ("source,target,weight\na,b,r\n", [1, 3, 2]),
        ("a,b,r\n", "head,tail,relation"),
        ("tail,head,relation\nb,a,r\n", "head,relation,tail"),
    ],
)
def test_columns_by_name_number_or_order(tmp_path, content, columns):
    assert read(tmp_path, content, "facts.csv", columns=columns) == [["a", "r", "b"]]


@pytest.mark.parametrize("columns", ["0,1,2", "1,2,4", "1,2", "1,1,2", "drug,how,disease"])
def test_bad_columns(tmp_path, columns):
    with pytest.raises(InputError, match="--columns"):
        read(tmp_path, TSV, columns=columns)


def test_a_title_may_have_commas_but_a_fact_is_no_title(tmp_path):
    body = "head,relation,tail\na,r,b\n"
    assert read(tmp_path, "Exported, Monday, by hand\n" + body, "a.csv") == [["a", "r", "b"]]
    with pytest.raises(InputError, match="line 1 seems to be a fact"):
        read(tmp_path, "c,r,d\n" + body, "a.csv")


def test_a_negated_row_is_no_fact_but_may_be_a_question(tmp_path, caplog):
    rows = "".join(f"a,r,{n},{word}\n" for n, word in enumerate(["True", "false", "", "1", "NO"]))
    content = "subject,predicate,object,negated\n" + rows
    assert [tail for *_, tail in read(tmp_path, content, "kgx.csv")] == ["1", "2", "4"]
    assert "2 negated" in caplog.text
    assert len(read_triples(tmp_path / "kgx.csv", ReadOptions(), as_questions=True).triples) == 5
    assert len(triples(pd.read_csv(tmp_path / "kgx.csv"))) == 3
    with pytest.raises(InputError, match="line 7: negated is 'maybe'"):
        read(tmp_path, content + "a,r,b,maybe\n", "kgx.csv")


def test_bad_rows_are_skipped_and_counted_when_asked(tmp_path, caplog):
    content = f"a\t\tb\nshort\n{TSV}a\tr\tb\tlong\na\tr\t{'x' * 10_001}\n"
    assert read(tmp_path, content, skip_bad_rows=True) == FACTS
    assert re.search("Skipped 4 bad rows.*line 1", caplog.text)
    with pytest.raises(InputError, match=r"line 1.*--skip-bad-rows"):
        read(tmp_path, content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_must_be_named(tmp_path, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path, TSV.encode(encoding))
    assert read(tmp_path, TSV.encode(encoding), encoding=encoding) == FACTS


def test_neo4j_ids_of_two_numberings_stay_apart(tmp_path):
    content = ":START_ID(Person),:END_ID(Film),:TYPE\n1,2,ACTED_IN\n2,1,ACTED_IN\n"
    assert read(tmp_path, content, "a.csv")[0] == ["Person:1", "ACTED_IN", "Film:2"]


def test_a_header_in_unknown_words_does_not_become_a_fact(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "Mittel,Wirkung,Leiden\n" + "".join(f"a{i},r,b{i % 3}\n" for i in range(20))
    )
    with pytest.raises(InputError, match="--columns Mittel,Wirkung,Leiden"):
        kbfactor.load_dataset(path)
    assert list(kbfactor.load_dataset(path, columns="Mittel,Wirkung,Leiden").relations) == ["r"]
    assert len(kbfactor.load_dataset(path, columns="1,2,3").relations) == 2


def test_head_tail_relation_order_is_read_right():
    facts = kbfactor.load_dataset("geo").train
    for order in ([0, 1, 2], [0, 2, 1], [1, 0, 2]):
        data = kbfactor.load_dataset({"train": pd.DataFrame(facts.to_numpy()[:, order])})
        assert data.train.equals(facts)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (",borders,France\nSpain,borders\n", [["", "borders", "France"], ["Spain", "borders", ""]]),
        ("\tr\tb\na\t?\tb\n?\t?\t?\n", [["", "r", "b"], ["a", "", "b"], ["", "", ""]]),
        ("?,r,b\na,r,b\n", [["", "r", "b"], ["a", "r", "b"]]),
        ("a;r\nb;r\n", [["a", "r", ""], ["b", "r", ""]]),
        ("head,relation\na,r\n", [["a", "r", ""]]),
        ("tail\trelation\nb\tr\n", [["", "r", "b"]]),
        ("head,relation,tail\n,r,b\na,r,?\n", [["", "r", "b"], ["a", "r", ""]]),
    ],
)
def test_questions_may_leave_any_cell_blank(tmp_path, content, expected):
    (tmp_path / "q.txt").write_text(content)
    assert read_questions(tmp_path / "q.txt", ReadOptions()).to_numpy().tolist() == expected


def test_questions_in_a_frame():
    frame = pd.DataFrame({"relation": ["r", "r"], "head": ["a", None]})
    assert read_questions(frame, ReadOptions()).to_numpy().tolist() == [
        ["a", "r", ""],
        ["", "r", ""],
    ]
