"""From a frozen spec and the data to a frozen `Fitted`. Estimators and cluster tasks both call it.

Start at `fit.py`. It reads X (`inputs.py`) and y (`targets.py`), and hands them to `hilbert.py` or
`lasso/`. A Hilbert spec has a structure that says what its kernels mean: `views/`, `regions/` or
`curves.py`. `prediction.py`, `assessment.py` and `suggestions.py` use a `Fitted`, and `saving.py`
turns one into plain arrays and back.

y takes three forms: `Targets` as the user gave it, `Labelled` once it is standardised, and the
`Labels` that a solver sees, each with its loss.
"""
