"""`lmv new` tells subjects by how a column's values recur."""

import numpy as np
import pandas as pd
import pytest

from lmv.pipeline.new.writing import write_study
from lmv.pipeline.study.documents import read_yaml

NAMINGS = {
    "from one": lambda subjects: subjects + 1,
    "scattered": lambda subjects: np.random.default_rng(0).permutation(9000)[subjects] + 1000,
    "codes": lambda subjects: [f"M{number}" for number in subjects],
    "words": lambda subjects: [chr(97 + number) * 3 + "son" for number in subjects],
}


@pytest.fixture
def new(tmp_path):
    def new(table):
        table.to_csv(tmp_path / "table.csv", index=False)
        write_study(tmp_path / "table.csv", ["y"], None, {}, tmp_path / "study.yaml")
        return read_yaml(tmp_path / "study.yaml"), (tmp_path / "study.yaml").read_text()

    return new


def repeated(seed, count=16, times=6):
    rng = np.random.default_rng(seed)
    subjects, day = np.repeat(np.arange(count), times), np.tile(7 * np.arange(times), count)
    y = 300 + day + rng.normal(0, 35, count)[subjects] + rng.normal(0, 5, len(day))
    return pd.DataFrame({"q": subjects, "day": day, "y": y.round(1)})


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("naming", NAMINGS)
def test_subjects_under_any_name_and_with_a_blank_cell(new, naming, shuffled):
    table = repeated(0)
    table["q"] = pd.Series(NAMINGS[naming](table.q.to_numpy()), dtype=object)
    table.loc[7, "q"] = None
    study, text = new(table.sample(frac=1, random_state=0) if shuffled else table)
    assert study["validation"] == {"groups": "q"}
    assert ("q" in study["data"].get("id", ())) == (naming != "words")
    assert "test" not in study["data"]
    assert "with a known q" in " ".join(text.replace("#", "").split())


def test_many_subjects_that_are_numbered_in_tens(new):
    table = repeated(0)
    assert new(table.assign(q=10 * table.q + 10))[0]["validation"] == {"groups": "q"}


def test_subjects_that_show_only_in_their_inputs(new):
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(24), 5)
    traits = rng.normal(size=(24, 2))[subjects] + 0.03 * rng.normal(size=(120, 2))
    table = pd.DataFrame(traits, columns=["a", "b"]).assign(q=subjects, y=rng.normal(size=120))
    assert new(table)[0]["validation"] == {"groups": "q"}


@pytest.mark.parametrize("seed", range(4))
def test_factors_and_rounded_measurements_are_no_subjects(new, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "dose": np.repeat(2.0 ** np.arange(12), 10),
            "week": np.tile(np.arange(10), 12),
            "age": rng.integers(20, 60, 120),
            "ph": rng.normal(7, 0.4, 120).round(1),
            "soil": rng.choice(["clay", "loam", "peat", "sand", "silt"], 120),
        }
    )
    effects = np.log(table.dose) + np.sin(table.week / 2) + table.age / 10 + 3 * table.ph
    study, _ = new(table.assign(y=effects + (table.soil == "peat") + rng.normal(0, 0.3, 120)))
    assert "validation" not in study
    assert study["data"]["inputs"] == list(table)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("base", ["K2CO3", "Cs2CO3", "Et3N", "K3PO4", "Na2CO3", "Ag2O", "NaHCO3", "Li2O"]),
        ("kelvin", range(300, 420, 10)),
        ("solvent_id", range(1, 6)),
    ],
)
def test_the_levels_of_a_design_stay_an_input(new, name, values):
    table = repeated(0, count=len(values))
    study, _ = new(table.assign(q=np.array(values)[table.q]).rename(columns={"q": name}))
    assert "validation" not in study
    assert name in study["data"]["inputs"]


def test_a_numbered_visit_does_not_beat_the_subjects(new):
    table = repeated(0, times=12).rename(columns={"day": "visit_id"})
    assert new(table.assign(age=table.q * 7 % 5))[0]["validation"] == {"groups": "q"}


@pytest.mark.parametrize(
    "patients", [np.arange(96) % 80, np.where(np.arange(96) % 6, np.nan, np.arange(96) // 6)]
)
def test_a_named_column_counts_if_few_rows_recur_or_only_the_first_is_named(new, patients):
    table = repeated(0).drop(columns="q").assign(patient_id=patients)
    assert new(table)[0]["validation"] == {"groups": "patient_id"}


def test_where_it_is_unclear_both_errors_are_given(new):
    study, text = new(repeated(0, count=7, times=12))
    assert "validation" not in study
    assert "unclear whether q names subjects. A quick forest misses y by" in " ".join(
        text.replace("#", "").split()
    )
