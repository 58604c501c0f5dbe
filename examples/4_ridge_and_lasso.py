"""What are least squares, ridge and the lasso, seen as priors?"""

import numpy as np
import pandas as pd
from _pictures import BLUE, GREEN, GREY, ORANGE, panels, save
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso, LinearRegression, Ridge

import bayestwin as bt

X, y = load_diabetes(return_X_y=True, as_frame=True)
X = (X - X.mean()) / X.std()
train, (X_new, y_new) = (X[:40], y[:40]), (X[40:], y[40:])

flat = bt.BayesianLinearRegression("reference").fit(*train)
noise = flat.least_squares().attrs["residual_sd"] ** 2
penalty = flat.best_ridge_penalty()
ridge = bt.BayesianLinearRegression(bt.priors.ridge_prior(penalty, noise_variance=noise))
prior = bt.priors.lasso_prior(6, noise_variance=noise, n_rows=40)
lasso = bt.BayesianLasso(prior, noise_variance=noise)
pairs = {
    "flat": (flat, LinearRegression()),
    "normal": (ridge.fit(*train), Ridge(alpha=penalty)),
    "Laplace": (lasso.fit(*train), Lasso(alpha=6, tol=1e-12)),
}

rows = [
    {
        "penalised twin": type(twin).__name__,
        "same mode": np.allclose(model.coef_, twin.fit(*train).coef_),
        "zeros": (model.coef_ == 0).sum(),
        "error on new rows": np.sqrt(np.mean((model.predict(X_new) - y_new) ** 2)),
    }
    for model, twin in pairs.values()
]
print(pd.DataFrame(rows, index=list(pairs)).round(1))
print("\nZeros among the lasso's posterior means:", (lasso.summary()["mean"] == 0).sum())
for name, model in ("flat", flat), ("normal", ridge):
    lower, upper = model.predict_interval(X_new, level=0.9).T
    held, width = y_new.between(lower, upper).mean(), np.median(upper - lower)
    print(f"90% intervals, {name} prior: {width:.0f} wide, and hold {held:.0%} of new rows")

titles = "Flat: least squares", "Normal: ridge", "Laplace: lasso"
figure, *row = panels(*titles, sharex=True, sharey=True)
for axes, (model, _), colour in zip(row, pairs.values(), [ORANGE, BLUE, GREEN], strict=True):
    table = model.summary(0.9).filter(like="coef", axis=0)
    axes.axvline(0, c=GREY, lw=0.8)
    axes.hlines(X.columns, table["lower"], table["upper"], colour, label="90% interval")
    axes.plot(table["map"], X.columns, "o", c=colour, label="map")
    axes.plot(table["mean"], X.columns, "k|", label="mean")
    axes.set(xlabel="coefficient")
axes.invert_yaxis()
axes.legend(frameon=False, fontsize=8, loc="upper left", handlelength=1)
save(figure, "shrinkage")
save(bt.plots.fit(ridge, *train, columns=["s5", "bmi"], level=0.9), "predictive_bands")
