"""`lmv new` writes a study that runs as it stands."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import lmv
from lmv.cli import app
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.study.documents import read_yaml


@pytest.fixture
def new(lab, monkeypatch):
    def new(*words, table=None):
        lab.table = lab.table if table is None else table
        lab.save()
        result = CliRunner().invoke(app, ["new", "table.csv", *words], catch_exceptions=False)
        lab.path, lab.said = lab.folder / "table.yaml", result.output
        return read_yaml(lab.path)

    monkeypatch.chdir(lab.folder)
    return new


def test_an_untidy_table(lab, new):
    table = lab.table[["a", "soil", "u", "v"]].assign(
        number=range(1, 41),
        name=[f"pit {i}" for i in range(40)],
        Latitude=lab.table.a,
        Longitude=lab.table.b,
        crew="north",
        arsenic=["<LOD", *range(39)],
        depth=["?", -9999, *range(38)],
    )
    table.loc[3, "soil"] = "NA"
    study = new("--targets", "u", "v", table=table)
    assert study["data"] == {
        "file": "table.csv",
        "missing": {"soil": ["NA"], "depth": ["?", "-9999"]},
        "id": ["number", "name"],
        "exclude": ["crew", "arsenic"],
        "inputs": ["a", "soil", "Latitude", "Longitude", "depth"],
        "geographic": ["Latitude", "Longitude"],
        "targets": ["u", "v"],
    }
    for text in (lab.said, lab.path.read_text()):
        assert all(word in text for word in ("'<LOD'", "codes", "name the rows"))
    written = lab.path.read_text()
    with pytest.raises(lmv.InputError, match="exists"):
        new("--targets", "u")
    assert lab.path.read_text() == written


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        (["kind2"], "classifier"),
        (["grade"], "classifier"),
        (["grade", "--numbers"], "regressor"),
        (["grade,u"], "regressor"),
        (["site", "--classes"], "classifier"),
    ],
)
def test_numbers_are_told_from_classes(lab, new, words, kind):
    table = lab.table.drop(columns="kind").assign(kind2=lab.table.soil, grade=np.arange(40) % 3)
    study = new("--targets", *words, table=table)
    assert study["model"] == {"type": f"multiview_{kind}"}
    assert study["data"]["test"] == {"column": "split", "value": "test"}


def test_views_and_repeated_subjects(lab, new):
    bands = {f"{stem}_{i}": lab.table.a**i for stem in ("nir", "xrf") for i in (1, 2, 3)}
    study = new(
        "--targets", "u", table=lab.table[["b", "u"]].assign(patient=lab.table.site, **bands)
    )
    assert study["data"]["views"] == {"nir": ["nir_*"], "xrf": ["xrf_*"], "other": ["b"]}
    assert study["validation"] == {"groups": "patient"}


@pytest.mark.parametrize(("name", "mark"), [("train", "0"), ("is_test", "1")])
def test_a_flag_marks_the_test(lab, new, name, mark):
    study = new("--targets", "u", table=lab.table[["a", "u"]].assign(**{name: [0, 1] * 20}))
    assert study["data"]["test"] == {"column": name, "value": mark}
    assert study["data"]["inputs"] == ["a"]


def test_a_small_code_is_found_in_every_column(lab, new):
    table = pd.DataFrame(
        {"facies": 10 * lab.table.site + 30, "salt": 400 + 9 * lab.table.b.round()}
    )
    table = table.astype(int)
    table.iloc[[0, 7, 20]] = -9
    study = new("--targets", "u", table=table.assign(u=lab.table.u))
    assert study["data"]["missing"] == {"facies": ["-9"], "salt": ["-9"]}


def test_minus_one_on_a_scale_is_a_class(lab, new):
    study = new("--targets", "y", table=lab.table[["a"]].assign(y=np.arange(40) % 5 - 2))
    assert "missing" not in study["data"]
    assert len(np.unique(Snapshot.take(lab.path).largest().observed)) == 5


def test_the_users_missing_values_add_to_the_guessed_ones(lab, new):
    table = lab.table[["a"]].assign(conv=["-", *range(39)], u=[*range(39), ">90"])
    assert new("--targets", "u", "--format", "missing=>90", table=table)["data"]["inputs"] == [
        "a",
        "conv",
    ]


def test_names_stay_names(lab, new):
    names = ["a: b, #c", "[x]*", "no", "1e3", "null", 'it\'s\x07 "long" ' * 12 + "end", "{y}"]
    table = lab.table[["a", "b", "soil", "site", "v", "a", "u"]].set_axis(names, axis=1)
    assert new("--targets", "{y}", table=table)["data"]["inputs"] == names[:-1]
    assert list(Snapshot.take(lab.path).largest().inputs) == names[:-1]
    assert "\x07" not in lab.said


def test_new_and_run_as_commands(lab):
    lab.table[["a", "b", "u"]].to_csv(lab.folder / "raw.data", header=False, index=False, sep=" ")
    words = "lmv", "new", "raw.data", "--targets", "u", "-o", "study.yaml"
    assert "--format" in lab.command(*words, succeeds=False)
    lab.command(*words, "--format", "columns=a,b,u")
    lab.path.write_text(lab.path.read_text() + "validation: {folds: 3}\n")
    store = lab.run()
    assert store.sizes["row"] == 40
    constant = store.baseline_validation_error.sel(baseline="constant")
    assert store.validation_error.min() < constant / 3
