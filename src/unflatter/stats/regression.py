"""Least squares with item fixed effects and clustered errors, through statsmodels."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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
    paper_p: float | None = None  # clustered by user alone, which ignores the answers that users share


@dataclass(frozen=True)
class Regression:
    title: str
    formula: str
    clustered_by: str  # "user and item", or the one of them that varies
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
    model = OLS(np.array([row.y for row in rows], dtype=float), design)
    clusters = {by: groups for by, groups in {"user": users, "item": items}.items() if groups.max()}
    found = dict.fromkeys(rows[0].terms, Coefficient(None))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # errors of zero
        values = model.fit().params
        fits = {
            by: model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
            for by, groups in clusters.items()
            if len(rows) > design.shape[1]
        }
        for name, column in columns.items():
            found[name] = _coefficient(values[column], fits, column)
    return Regression(title, formula, " and ".join(clusters) or "item", len(rows), found)


def _coefficient(value: float, fits: Mapping[str, Any], column: int) -> Coefficient:
    """Users and items are both sampled, so their variances add, with Satterthwaite's degrees of freedom."""
    from scipy.stats import t

    numbers = [value]
    variances = np.array([fit.bse[column] ** 2 for fit in fits.values()])
    if (error := np.sqrt(variances.sum())) > 1e-6:
        spread = t(error**4 / (variances**2 / [fit.df_resid_inference for fit in fits.values()]).sum())
        reach = spread.ppf(0.975) * error
        numbers += [value - reach, value + reach, 2 * spread.sf(abs(value) / error)]
        if "user" in fits and fits["user"].bse[column] > 1e-6:
            numbers.append(fits["user"].pvalues[column])
    return Coefficient(*(round(float(number), 12) + 0.0 for number in numbers))
