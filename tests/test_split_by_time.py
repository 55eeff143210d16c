import json

import numpy as np
import pandas as pd
import pytest
from conftest import as_set, quick_train

import kbfactor
from kbfactor import InputError
from kbfactor.data.options import ReadOptions
from kbfactor.data.sources import read_source
from kbfactor.data.splits.updating import carry_splits, updated

TRIPLE = ["head", "relation", "tail"]


@pytest.fixture(scope="module")
def events():
    """Facts that are often stated again, on 100 days."""
    draws = np.random.default_rng(0).integers(0, (25, 3, 25, 100), (1200, 4))
    days = pd.date_range("2023-11-01", periods=100)
    rows = [(f"e{h}", f"r{r}", f"e{t}", days[day]) for h, r, t, day in draws]
    return pd.DataFrame(rows, columns=[*TRIPLE, "date"])


def sets(data):
    return [as_set(split) for split in (data.train, data.valid, data.test)]


def test_each_fact_goes_by_its_first_date(events):
    first = events.groupby(TRIPLE)["date"].min()
    train, valid, test = (
        [first[fact] for fact in split]
        for split in sets(kbfactor.load_dataset(events, split_by_time="date"))
    )
    assert len(train) + len(valid) + len(test) == len(first) < len(events)
    assert max(train) < min(valid)
    assert max(valid) < min(test)
    assert [len(valid), len(test)] == pytest.approx([len(first) / 10] * 2, abs=8)


@pytest.mark.parametrize(
    "spell",
    [
        lambda day: f"{day:%Y/%m/%d}",
        lambda day: f"{day:%Y%m%d}",
        lambda day: day.tz_localize("UTC").tz_convert(f"Etc/GMT+{day.day % 9}").isoformat(),
        lambda day: int(day.timestamp()),
        lambda day: (day - pd.Timestamp("2023-11-06")).days,
    ],
)
def test_spellings_and_the_order_of_rows_change_nothing(events, tmp_path, spell):
    respelled = events.assign(date=events["date"].map(spell))[::-1]
    respelled.to_csv(tmp_path / "a.tsv", sep="\t", header=False, index=False)
    data = kbfactor.load_dataset(tmp_path / "a.tsv", split_by_time=4)
    assert sets(data) == sets(kbfactor.load_dataset(events, split_by_time="Date"))


def test_the_command_takes_shares_and_merges_a_folders_splits(events, tmp_path, cli, caplog):
    events[:600].to_csv(tmp_path / "train.csv", index=False)
    events[600:].to_csv(tmp_path / "test.csv", index=False)
    options = "--split-by-time", "date", "--valid", 0, "--test", 0.3, "--json"
    result = cli("split", tmp_path, "--out", tmp_path / "out", *options)
    counts = json.loads(result.stdout)["triples"]
    assert (counts["valid"], counts["test"] / sum(counts.values())) == (
        0,
        pytest.approx(0.3, abs=0.01),
    )
    assert "from 2023-11-01 to" in caplog.text
    whole = kbfactor.split(events, split_by_time="date", valid=0, test=0.3)
    assert sets(kbfactor.load_dataset(tmp_path / "out")) == sets(whole)


def test_a_target_lets_no_later_fact_into_training(events):
    run = quick_train(events, split_by_time="date", target="r1", model="mfreq-relation")
    plain = kbfactor.load_dataset(events, split_by_time="date")
    assert sets(run.data) == sets(plain)
    assert set(run.evaluate().ranks["relation"]) == {"r1"}


def test_an_update_never_tests_what_was_trained_on(events):
    earlier = kbfactor.load_dataset(events[events["date"] < "2024-01-01"], split_by_time="date")
    data = carry_splits(
        updated(read_source(events, ReadOptions(split_by_time="date")), earlier), earlier, None
    )
    assert sets(earlier)[0] <= sets(data)[0]
    assert sets(kbfactor.load_dataset(events, split_by_time="date"))[2] <= sets(data)[2]


@pytest.mark.parametrize(
    ("dates", "options", "message"),
    [
        (["2024-01-02", "01/02/2024"], {}, "Row 1.*year first"),
        (["2024-01-02", ""], {}, "Row 1.*year first"),
        (["2024-01-02", "now"], {}, "Row 1"),
        (["2024-01-02", "7"], {}, "both dates and the number 7"),
        (["2024-01-02", "2024-01-02T00:00"], {}, "none is later"),
        ([1, 2], {"split_by_time": "year"}, r"Give one of \['date'\]"),
        ([1, 2], {"split_seed": 1}, "leave out --split-seed"),
    ],
)
def test_bad_dates(dates, options, message):
    facts = pd.DataFrame({"head": ["a", "b"], "relation": "r", "tail": "c", "date": dates})
    with pytest.raises(InputError, match=message):
        kbfactor.load_dataset(facts, **{"split_by_time": "date"} | options)
