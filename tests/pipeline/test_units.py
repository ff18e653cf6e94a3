"""One rule says which rows belong together, in the test, the folds and the labels' budget."""

import numpy as np
import pandas as pd
import pytest

import lmv
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.data.split import Split, make_folds
from lmv.pipeline.report.text import store_lines

FIXED = {"kernel": {"type": "gaussian", "scale": 1}}
PATIENTS = np.repeat(np.arange(20), 4)


def visits(lab):
    """A balanced design, in which every patient has the same inputs as nine others."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"patient": PATIENTS, "a": PATIENTS % 2, "b": np.arange(80) % 4})
    lab.table = table.assign(u=table.b + rng.normal(size=20)[PATIENTS] + rng.normal(size=80))
    lab.save()


def splits(lab, data, **keys):
    """The split and the folds of each of three seeds."""
    with Snapshot.take(lab.write(data, FIXED, **keys)).opened() as cases:
        case = cases.case(0)
    for seed in range(3):
        split = Split.of(case.source, case.setting.data, seed)
        yield split.known[:, 0], split.test[:, 0], make_folds(case.source, split, seed, 5)[:, 0]


def assert_whole(units, known, test, folds):
    assert test.any()
    assert set(units[known]).isdisjoint(units[test])
    assert set(folds[known]) == set(range(5))
    assert (pd.Series(folds[known]).groupby(units[known]).nunique() == 1).all()


@pytest.mark.parametrize("data", [{"test": {"fraction": 0.3}}, {"labelled": {"count": 30}}])
def test_named_groups_decide_alone(lab, data):
    visits(lab)
    for split in splits(lab, {"test": None} | data, validation={"groups": "patient"}):
        assert_whole(PATIENTS, *split)


@pytest.mark.parametrize("data", [{"test": {"fraction": 0.3}}, {"labelled": {"count": 30}}])
@pytest.mark.parametrize("inputs", [["a", "b"], ["record", "a", "b"]])
def test_copies_stay_together(lab, data, inputs):
    rows = lab.table[["a", "b", "u"]]
    lab.table = pd.concat([rows, rows, rows.round(3)]).assign(record=np.arange(101, 221))
    lab.save()
    for split in splits(lab, {"test": None, "inputs": inputs} | data):
        assert_whole(np.arange(120) % 40, *split)


def test_a_row_with_a_blank_group_stays_with_its_neighbours(lab):
    visits(lab)
    lab.table["patient"] = lab.table.patient.mask(lab.table.index == 9)
    lab.save()
    for split in splits(lab, {"test": {"fraction": 0.3}}, validation={"groups": "patient"}):
        assert_whole(PATIENTS, *split)
    assert "Rows with no patient" in " ".join(Snapshot.take(lab.path).notes)


def test_the_store_gives_the_folds_that_were_used(lab):
    visits(lab)
    lab.table["patient"] //= 5
    lab.save()
    store = lab.run({"test": None}, FIXED, validation={"groups": "patient", "folds": 10})
    assert store.validation_folds.item() == len(np.unique(store.fold)) == 4
    assert (store.baseline_folds == 4).all()
    assert (store.prediction_lower < store.prediction_upper).all()


def test_a_blank_interval_has_a_message(lab):
    lab.table["site"] = 1
    lab.save()
    store = lab.run(model=FIXED, validation={"groups": "site"})
    assert store.prediction_lower.isnull().all()
    assert "intervals are blank" in store.assessment_message.item()
    assert "intervals are blank" in " ".join(" ".join(store_lines(lab.store)).split())
    with pytest.warns(UserWarning, match="intervals are blank"):
        lmv.load_model(lab.store).predict_interval(lab.table)


@pytest.mark.parametrize(
    ("target", "named"),
    [
        (lambda t: ((t.r1 + t.r2 + t.r3) / 3).round(2), "inputs r1, r2, r3 give"),
        (lambda t: t.r1 / t.r3**2, "inputs r1, r3 give"),
        (lambda t: np.exp(t.r2 / 9), "input r2 gives"),
        (lambda t: t.r1 + t.b / 20, ""),
    ],
)
def test_inputs_that_give_the_target_exactly_are_named(lab, target, named):
    readings = 50 + 10 * lab.table.a.to_numpy() + np.random.default_rng(1).normal(size=(3, 40))
    lab.table[["r1", "r2", "r3"]] = readings.T.round(1)
    lab.table["u"] = target(lab.table)
    lab.save()
    notes = Snapshot.take(lab.write({"inputs": ["a", "r*"]}, FIXED)).notes
    assert [note.split(" u exactly")[0] for note in notes] == [f"The {named}"] * bool(named)
