"""Least squares with item fixed effects and clustered errors, through statsmodels."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class RegressionRow:
    y: float
    user: str
    item: str
    terms: Mapping[str, float]  # the same names in every row


@dataclass(frozen=True)
class Coefficient:
    value: float | None  # None where the data cannot tell the term from those before it
    low: float | None = None  # None too where the clusters do not vary, so that there is no error to show
    high: float | None = None
    p: float | None = None


@dataclass(frozen=True)
class Regression:
    title: str
    formula: str
    clustered_by: Literal["user", "item"]
    n: int
    coefficients: dict[str, Coefficient]


def regress(title: str, formula: str, rows: Sequence[RegressionRow]) -> Regression:
    from statsmodels.regression.linear_model import OLS

    users, items = (
        np.unique([getattr(r, by) for r in rows], return_inverse=True)[1] for by in ("user", "item")
    )
    design = np.eye(items.max() + 1)[items]
    columns = {}
    for name in rows[0].terms:
        # statsmodels would split an effect between collinear terms without a word.
        wider = np.column_stack([design, [row.terms[name] for row in rows]])
        if np.linalg.matrix_rank(wider.T @ wider, hermitian=True) == wider.shape[1]:
            design, columns[name] = wider, design.shape[1]
    clusters = users if users.max() else items
    model = OLS(np.array([row.y for row in rows], dtype=float), design)
    found = dict.fromkeys(rows[0].terms, Coefficient(None))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # errors of zero
        testable = bool(clusters.max()) and len(rows) > design.shape[1]
        fit = (
            model.fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)
            if testable
            else model.fit()
        )
        for name, column in columns.items():
            numbers = [fit.params[column]]
            if testable and fit.bse[column] > 1e-6:
                numbers += [*fit.conf_int()[column], fit.pvalues[column]]
            found[name] = Coefficient(*(round(float(number), 12) + 0.0 for number in numbers))
    return Regression(title, formula, "user" if users.max() else "item", len(rows), found)
