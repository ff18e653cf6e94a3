"""An answer in sentences, for the page and the terminal alike."""

from collections.abc import Iterator

import numpy as np

from lmv.arrays import Array
from lmv.pipeline.report.findings import Answer, overall
from lmv.pipeline.run.assessment import LEVEL

MOST_TARGETS = 6

_ROUNDING = 1e-9  # of an error, within which two are equal
_SHORT = 2.5  # standard errors by which a coverage must fall short to be called so
_LEAST_SHARE = 0.05  # of an input that is worth naming
_MOST_INPUTS = 3


def sentences(answer: Answer) -> list[str]:
    if not answer.has_verdict:
        return ["There are too few labels to tell how good the predictions are."]
    typical = _of_classes(answer) if answer.store.metric.classes else _of_numbers(answer)
    remark = answer.parts_remark.strip()
    lead = [_against_baselines(answer)] if len(answer.errors) > 1 else []
    return [*lead, *typical, *[remark] * bool(remark), *_what_matters(answer)]


def _against_baselines(answer: Answer) -> str:
    own, metric = answer.errors["lmv"], overall(answer.store, len(answer.targets))
    if (name := answer.best_baseline) is None:
        return "No baseline has a result to compare with."
    leads = answer.store.metric.sign * (answer.errors[name] - own)[~np.isnan(own)]
    lead, tiny = float(leads.mean()), _ROUNDING * np.nanmax(np.abs(own))
    spread = float(leads.std(ddof=1)) if len(leads) > 1 else 0.0
    rival, side = f"the best baseline, {name}", "better" if lead > 0 else "worse"
    share = abs(lead) / (abs(np.nanmean(answer.errors[name])) or np.nan)
    percent = (
        f" ({_rounded(100 * share, 2)}%)" if answer.store.metric.sign > 0 and share > 0 else ""
    )
    by = f"by {_rounded(abs(lead), 2)}{percent} in {answer.role} {metric}"
    if abs(lead) <= tiny:
        return f"lmv is as good as {rival}."
    if spread <= tiny:
        remedy = "Several seeds with a test fraction would tell that from luck."
        return f"lmv is {side} than {rival}, {by}, on one split. {remedy}"
    luck = f"the {_rounded(spread, 2)} by which that difference varies between seeds"
    if abs(lead) > spread:
        return f"lmv is {side} than {rival}, {by}. That is more than {luck}."
    return f"lmv is not clearly {side} than {rival}: it is {side} {by}, which is within {luck}."


def _of_numbers(answer: Answer) -> Iterator[str]:
    if (judged := answer.judged) is None:
        return
    observed, predicted = judged
    # Beside other values of the compared keys, the tables say this better.
    for t, target in list(answer.targets.items())[: 1 if answer.group else MOST_TARGETS]:
        if not (scored := ~np.isnan(observed[:, t] + predicted[:, t])).any():
            continue
        miss = np.median(np.abs(observed - predicted)[scored, t])
        low, high = (_rounded(end, 3) for end in np.quantile(observed[scored, t], [0.05, 0.95]))
        yield (
            f"A typical prediction of {target} is off by {_rounded(miss, 3)} (the median), "
            f"where most labels lie between {low} and {high}.{_coverage(answer, t)}"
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
    short = LEVEL - share > _SHORT * np.sqrt(LEVEL * (1 - LEVEL) / counts.max())
    seeds = f" of {np.count_nonzero(counts)} seeds" * bool(np.count_nonzero(counts) > 1)
    return (
        f" The {LEVEL:.0%} intervals hold {share:.0%} of the {counts.sum():,} test labels{seeds}"
        f"{', so they are too narrow for rows like these' if short else ''}."
    )


def recalls(answer: Answer) -> list[tuple[str, int, int]]:
    """Each class with its rows that were found and all its rows, over the seeds together."""
    if not answer.store.metric.classes or (judged := answer.judged) is None:
        return []
    observed, predicted = (own[judged[0] != ""] for own in judged)
    names, codes = np.unique(observed.tolist(), return_inverse=True)
    found = np.bincount(codes, observed == predicted).astype(int)
    return list(zip(names.tolist(), found.tolist(), np.bincount(codes).tolist(), strict=True))


def _of_classes(answer: Answer) -> Iterator[str]:
    if not (each := recalls(answer)):
        return
    right, rows = np.sum([own[1:] for own in each], axis=0)
    name, found, count = min(each, key=lambda own: own[1] / own[2])
    yield f"{right / rows:.1%} of the {answer.role} rows get the right class."
    if found < count:
        model = answer.store.study.setting(answer.winners[0]).model
        rare = 2 * found < count < rows / len(each) / 2 and not model.get("class_weight")
        yield f"The class {name!r} is found least often: {found:,} of {count:,} times."
        if rare:
            yield "To find more of a rare class, give the model class_weight: balanced."


def shares(answer: Answer, name: str) -> dict[str, Array]:
    """Those of each input or view that is in use, with one for each seed, the largest first."""
    if name not in answer.store.data:
        return {}
    labels = answer.store.data[answer.store.data[name].dims[-1]].values.tolist()
    each = zip(labels, answer.each(name).T, strict=True)
    used = [(label, own[~np.isnan(own)]) for label, own in each if not np.isnan(own).all()]
    return dict(sorted(used, key=lambda pair: -pair[1].mean()))


def _what_matters(answer: Answer) -> Iterator[str]:
    if len(inputs := shares(answer, "importance")) > 1:
        first = list(inputs.items())[:_MOST_INPUTS]
        named = [f"{k} ({v.mean():.0%})" for k, v in first if v.mean() >= _LEAST_SHARE]
        yield f"The predictions rest {f'most on {listed(named)}' if named else 'on many inputs'}."
    if len(views := shares(answer, "view_importance")) > 1:
        each = [f"{name} {own.mean():.0%}" for name, own in list(views.items())[:MOST_TARGETS]]
        yield f"The views' shares are {listed(each)}."
    if inputs and (share := np.nanmean(answer.each("unlabelled_share"))) > 0:
        yield f"The graph over the unlabelled rows gives {share:.0%} of the predictions' variance."


def _rounded(value: float, digits: int) -> str:
    """1200 and not 1.2e+03."""
    return f"{float(f'{value:.{digits}g}'):g}"


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
