"""An answer in sentences, for the page and the terminal alike."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array
from lmv.pipeline.report.findings import Answer, overall
from lmv.pipeline.run.assessment import LEVEL
from lmv.scaling import column_moments
from lmv.uncertainty.shift import UNLIKE

MOST_TARGETS = 6

_ROUNDING = 1e-9  # Two errors within this relative difference are equal.
_UNDERCOVERAGE = 2.5  # Intervals are too narrow if coverage is this many standard errors short.
_LEAST_SHARE = 0.05  # An input with a smaller share of the importance is not named.
_MOST_INPUTS = 3


def sentences(answer: Answer) -> list[str]:
    if not answer.has_verdict:
        return ["There are too few labels to tell how good the predictions are."]
    typical = (
        _classification_sentences(answer)
        if answer.store.metric.classes
        else _regression_sentences(answer)
    )
    remark = answer.parts_remark.strip()
    lead = [_against_baselines(answer)] if len(answer.errors) > 1 else []
    return [
        *lead,
        *typical,
        *[remark] * bool(remark),
        *_on_unlike_rows(answer),
        *_between_groups(answer),
        *_what_matters(answer),
    ]


def _against_baselines(answer: Answer) -> str:
    errors = answer.errors["lmv"]
    metric = overall(answer.store, len(answer.targets))
    name = answer.best_baseline
    if name is None:
        return "No baseline has a result to compare with."
    leads = answer.store.metric.sign * (answer.errors[name] - errors)[~np.isnan(errors)]
    lead = float(leads.mean())
    tolerance = _ROUNDING * np.nanmax(np.abs(errors))
    spread = float(leads.std(ddof=1)) if len(leads) > 1 else 0.0
    rival = f"the best baseline, {name}"
    side = "better" if lead > 0 else "worse"
    share = abs(lead) / (abs(np.nanmean(answer.errors[name])) or np.nan)
    percent = (
        f" ({_rounded(100 * share, 2)}%)" if answer.store.metric.sign > 0 and share > 0 else ""
    )
    by = f"by {_rounded(abs(lead), 2)}{percent} in {answer.role} {metric}"
    if abs(lead) <= tolerance:
        return f"lmv is as good as {rival}."
    if spread <= tolerance:
        remedy = "Several seeds with a test fraction would tell that from luck."
        return f"lmv is {side} than {rival}, {by}, on one split. {remedy}"
    luck = f"the {_rounded(spread, 2)} by which that difference varies between seeds"
    if abs(lead) > spread:
        return f"lmv is {side} than {rival}, {by}. That is more than {luck}."
    return f"lmv is not clearly {side} than {rival}: it is {side} {by}, which is within {luck}."


def _regression_sentences(answer: Answer) -> Iterator[str]:
    if answer.judged is None:
        return
    observed, predicted = answer.judged
    kind = "exact " * answer.is_censored
    # Beside other values of the compared keys, the tables say this better.
    for t, target in list(answer.targets.items())[: 1 if answer.group else MOST_TARGETS]:
        scored = ~np.isnan(observed[:, t] + predicted[:, t])
        if not scored.any():
            continue
        median_error = np.median(np.abs(observed - predicted)[scored, t])
        low, high = (_rounded(end, 3) for end in np.quantile(observed[scored, t], [0.05, 0.95]))
        yield (
            f"A typical prediction of {target} is off by {_rounded(median_error, 3)} (the median), "
            f"where most {kind}labels lie between {low} and {high}.{_coverage(answer, t)}"
        )


def _coverage(answer: Answer, target: int) -> str:
    if not answer.tested or "test_coverage" not in answer.store.data:
        return ""
    shares = answer.each("test_coverage")[:, target]
    counts = (answer.each("role")[:, :, target] == "test").sum(axis=1) * ~np.isnan(shares)
    if not counts.any():
        return ""
    share = np.nansum(shares * counts) / counts.sum()
    # Seeds draw from the same rows, so only one seed's labels count as independent.
    too_narrow = LEVEL - share > _UNDERCOVERAGE * np.sqrt(LEVEL * (1 - LEVEL) / counts.max())
    seeds = f" of {np.count_nonzero(counts)} seeds" * bool(np.count_nonzero(counts) > 1)
    return (
        f" The {LEVEL:.0%} intervals hold {share:.0%} of the {counts.sum():,} test labels{seeds}"
        f"{', so they are too narrow for rows like these' if too_narrow else ''}."
    )


class ClassRecall(NamedTuple):
    """How many rows of a class were predicted correctly, and how many rows it has."""

    name: str
    correct: int
    rows: int


def recalls(answer: Answer) -> list[ClassRecall]:
    """The recall of each class, over all seeds together."""
    if not answer.store.metric.classes or answer.judged is None:
        return []
    observed, predicted = answer.judged
    scored = observed != ""
    names, codes = np.unique(observed[scored].tolist(), return_inverse=True)
    correct = np.bincount(codes, observed[scored] == predicted[scored]).astype(int)
    return list(map(ClassRecall, names.tolist(), correct.tolist(), np.bincount(codes).tolist()))


def _classification_sentences(answer: Answer) -> Iterator[str]:
    classes = recalls(answer)
    if not classes:
        return
    accurate = sum(recall.correct for recall in classes)
    rows = sum(recall.rows for recall in classes)
    name, correct, count = min(classes, key=lambda recall: recall.correct / recall.rows)
    yield f"{accurate / rows:.1%} of the {answer.role} rows get the right class."
    if correct < count:
        model = answer.store.study.setting(answer.winners[0]).model
        rare = 2 * correct < count < rows / len(classes) / 2 and not model.get("class_weight")
        yield f"The class {name!r} is found least often: {correct:,} of {count:,} times."
        if rare:
            yield "To find more of a rare class, give the model class_weight: balanced."


def shares(answer: Answer, name: str) -> dict[str, Array]:
    """The importance of each input or view in use, with a value for each seed, largest first."""
    if name not in answer.store.data:
        return {}
    labels = answer.store.data[answer.store.data[name].dims[-1]].values.tolist()
    pairs = zip(labels, answer.each(name).T, strict=True)
    used = [
        (label, by_seed[~np.isnan(by_seed)])
        for label, by_seed in pairs
        if not np.isnan(by_seed).all()
    ]
    return dict(sorted(used, key=lambda pair: -pair[1].mean()))


def _on_unlike_rows(answer: Answer) -> Iterator[str]:
    """Labels that were chosen, and not drawn at random, tell little of the errors elsewhere."""
    if "shift_p_value" not in answer.store.data or answer.judged is None:
        return
    if not np.median(answer.each("shift_p_value")) < UNLIKE:
        return
    yield (
        f"The labelled rows are unlike the unlabelled ones, so the {answer.role} error may mislead."
    )
    observed, predicted = answer.judged
    expected = answer.each("expected_error")
    if answer.store.metric.classes:
        rate = np.mean((observed != predicted)[observed != ""])
        yield (
            f"The model expects to be wrong in {expected.mean():.1%} of the unlabelled rows, "
            f"beside {rate:.1%} in the {answer.role}."
        )
        return
    if answer.store.study.has_curves:
        expected = expected.reshape(-1, 1)
    # A complex label's two parts are rows of their own.
    squares = (1 + bool(answer.parts_remark)) * (observed - predicted) ** 2
    expected, found = (np.sqrt(column_moments(table)[0]) for table in (expected**2, squares))
    for t, target in list(answer.targets.items())[:MOST_TARGETS]:
        yield (
            f"On the unlabelled rows, the model expects an rmse of {_rounded(expected[t], 3)} for "
            f"{target}, beside {_rounded(found[t], 3)} in the {answer.role}."
        )


def _between_groups(answer: Answer) -> Iterator[str]:
    if "group_share" not in answer.store.data or answer.store.study.has_curves:
        return
    by_target = answer.each("group_share").mean(axis=0)
    named = [
        f"{by_target[t]:.0%} for {target}"
        for t, target in list(answer.targets.items())[:MOST_TARGETS]
        if not np.isnan(by_target[t])
    ]
    if named:
        column = answer.store.study.spec.validation.groups
        yield f"The share of the variance that lies between values of {column} is {listed(named)}."
        if answer.store.study.spec.validation.order and len(answer.errors) > 1:
            yield f"lmv uses the earlier rows of each {column}, and most baselines cannot."


def _what_matters(answer: Answer) -> Iterator[str]:
    inputs = shares(answer, "importance")
    if len(inputs) > 1:
        first = list(inputs.items())[:_MOST_INPUTS]
        named = [f"{k} ({v.mean():.0%})" for k, v in first if v.mean() >= _LEAST_SHARE]
        yield f"The predictions rest {f'most on {listed(named)}' if named else 'on many inputs'}."
    views = shares(answer, "view_importance")
    if len(views) > 1:
        named = [
            f"{name} {by_seed.mean():.0%}" for name, by_seed in list(views.items())[:MOST_TARGETS]
        ]
        yield f"The views' shares are {listed(named)}."
    share = np.nanmean(answer.each("unlabelled_share")) if inputs else 0
    if share > 0:
        yield f"The graph over the unlabelled rows gives {share:.0%} of the predictions' variance."


def _rounded(value: float, digits: int) -> str:
    """Round to significant digits, but write 1200 rather than 1.2e+03."""
    return f"{float(f'{value:.{digits}g}'):g}"


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
