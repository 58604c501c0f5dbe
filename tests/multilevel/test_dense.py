"""Posteriors beside a dense calculation on the rows, which shares no code with the library's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

import bayestwin as bt
from bayestwin import priors
from tests.multilevel.published import STUDIES, study


def frozen(prior):
    """Return the log density of an sd under a prior record."""
    match prior:
        case priors.HalfNormal():
            return stats.halfnorm(scale=prior.scale).logpdf
        case priors.Exponential():
            return stats.expon(scale=prior.scale).logpdf
        case priors.HalfStudentT():
            return lambda sd: np.log(2) + stats.t(prior.dof, scale=prior.scale).logpdf(sd)
    return lambda sd: stats.invgamma(prior.shape, scale=prior.scale).logpdf(sd**2) + np.log(2 * sd)


class Dense:
    """The model on a matrix with a column for each coefficient and each effect.

    Its scalars are the logs of the noise sd (if unknown) and of the group sds, and then the inverse
    hyperbolic tangent of a correlation, at the prior's origin. A grouping has at most one slope.
    """

    def __init__(self, model, X, y, standard_error=None, precision_weight=1.0, **fitted):
        self.prior = prior = fitted.get("prior") or model.prior_
        self.names = fitted.get("names") or list(model.coef_names_)
        self.known = standard_error is not None
        self.slopes = model.groups if isinstance(model.groups, dict) else {}
        self.slopes = self.slopes or {each.name: () for each in model.statistics_.groupings}
        self.levels = {name: np.unique(self.groups(X, name)) for name in self.slopes}
        self.correlated = model.correlated and any(self.slopes.values())
        _, self.means, self.sds = prior.coefficients.stated(self.names, intercept=True)
        self.design, self.y = self.rows(X), np.asarray(y, float)
        weights = np.asarray(standard_error) ** -2.0 if self.known else precision_weight
        self.weights = np.broadcast_to(weights, len(y))

    def groups(self, X, name):
        return X[name.split(":")].agg(":".join, axis=1) if ":" in name else X[name]

    def rows(self, X):
        columns = [np.ones((len(X), 1)), X[self.names].to_numpy(float)]
        for name, slopes in self.slopes.items():
            member = self.groups(X, name).to_numpy()[:, None] == self.levels[name]
            columns += [member, *(member * X[[slope]].to_numpy() for slope in slopes)]
        return np.hstack(columns)

    def given(self, x):
        """Return log densities, and the named scalars and prior roots of the linear parameters."""
        origin, sds = self.prior.origin, iter(np.exp(x.T))
        noise = np.ones(len(x)) if self.known else next(sds)
        log_prior = 0 if self.known else frozen(self.prior.noise_sd)(noise) + np.log(noise)
        named = [] if self.known else [noise**2]
        size = self.design.shape[1]
        root, at = np.zeros((len(x), size, size)), len(self.sds)
        shift = np.eye(at)
        shift[0, 1:] = [-origin.get(name, 0) for name in self.names]
        root[:, :at, :at], mean = shift * self.sds, np.pad(shift @ self.means, (0, size - at))
        for name, slopes in self.slopes.items():
            labels = [name, *(f"{slope}|{name}" for slope in slopes)]
            small = np.zeros((len(x), len(labels), len(labels)))
            for k, label in enumerate(labels):
                small[:, k, k] = sd = next(sds)
                log_prior = log_prior + frozen(self.prior.group_sd[label])(sd) + np.log(sd)
            if slopes and self.correlated:
                small[:, 1] = sd[:, None] * np.stack([np.tanh(x[:, -1]), 1 / np.cosh(x[:, -1])], 1)
                share = stats.beta(*[self.prior.concentration] * 2).logpdf(
                    special.expit(2 * x[:, -1])
                )
                log_prior = log_prior + share - np.log(2 * np.cosh(x[:, -1]) ** 2)
            if slopes:
                small[:, 0] -= origin.get(labels[1], 0) * small[:, 1]
            named += list(np.linalg.norm(small, axis=2).T)
            if slopes and self.correlated:
                named.append(np.vecdot(small[:, 0], small[:, 1]) / (named[-1] * named[-2]))
            block = np.kron(small, np.eye(len(self.levels[name])))
            where = slice(at, at := at + block.shape[1])
            root[:, where, where] = block
        return log_prior, np.array(named).T, noise, mean, root

    def conditional(self, x):
        """Return the log density of scalars and rows, and every parameter's moments given them."""
        log_prior, named, noise, mean, root = self.given(x)
        weighted, gaps = self.design.T * self.weights, self.y - self.design @ mean
        scaled = root / noise[:, None, None]
        precision = np.eye(len(mean)) + scaled.mT @ (weighted @ self.design) @ scaled
        pull = scaled.mT @ (weighted @ gaps) / noise[:, None]
        inverse = np.linalg.inv(precision)
        scores = np.matvec(inverse, pull)
        means = mean + np.matvec(root, scores)
        squares = (self.y - means @ self.design.T) ** 2 @ self.weights / noise**2
        squares += np.vecdot(scores, scores)
        volume = np.log(2 * np.pi * noise[:, None] ** 2 / self.weights).sum(axis=1)
        log_joint = log_prior - (squares + volume + np.linalg.slogdet(precision)[1]) / 2
        at = len(self.sds)
        variances = np.vecdot(root @ inverse, root)
        return (
            log_joint,
            np.hstack([means[:, :at], named, means[:, at:]]),
            np.hstack([variances[:, :at], 0 * named, variances[:, at:]]),
        )

    def posterior(self, axes):
        """Return the log evidence, the means and the sds, by Gauss-Legendre rules.

        ``axes`` has each scalar's range and number of nodes, as an sd or a correlation.
        """
        nodes, logs = [], []
        for at, (low, high, count) in enumerate(axes):
            places, weights = np.polynomial.legendre.leggauss(count)
            if self.correlated and at == len(axes) - 1:
                values = low + (high - low) * (places + 1) / 2
                nodes.append(np.arctanh(values))
                logs.append(np.log(weights * (high - low) / 2 / (1 - values**2)))
            else:  # even in the root of an sd, or in its log if that has a floor
                ends = np.log([low, high]) if low else np.array([0, high ** (1 / 2)])
                values = ends[0] + np.ptp(ends) * (places + 1) / 2
                nodes.append(values if low else 2 * np.log(values))
                logs.append(np.log(weights * np.ptp(ends) / 2 * (1 if low else 2 / values)))
        x, logs = (np.reshape(np.meshgrid(*each), (len(axes), -1)).T for each in (nodes, logs))
        parts = [self.conditional(part) for part in np.array_split(x, len(x) // 200 + 1)]
        log_joint, means, variances = map(np.concatenate, zip(*parts, strict=True))
        weights = special.softmax(log_joint := log_joint + logs.sum(axis=1))
        mean = weights @ means
        return (
            special.logsumexp(log_joint),
            mean,
            (weights @ ((means - mean) ** 2 + variances)) ** 0.5,
        )


def assert_is_dense(model, dense, axes, tolerance):
    evidence, mean, sd = dense.posterior(axes)
    ours = model.posterior_.marginals
    assert_allclose((ours.mean() - mean) / sd, 0, atol=tolerance)
    assert_allclose(ours.sd(), sd, rtol=tolerance)
    assert_allclose(model.log_evidence_, evidence, atol=tolerance)


RANGES = {
    "rubin1981_half_cauchy": [(0, 1000, 150)],
    "dyestuff": [(24, 130, 24), (0, 700, 50)],
    "dyestuff2": [(1.9, 9.5, 24), (0, 35, 50)],
    "radon": [(0.66, 0.87, 16), (0.12, 0.65, 20)],
    "penicillin": [(0.39, 0.82, 16), (0.42, 2.2, 18), (0.7, 20, 22)],
    "pastes": [(0.44, 1.9, 16), (0, 11, 26), (1.4, 7, 18)],
    "sleepstudy_intercept": [(23.5, 42, 18), (17, 130, 24)],
    "sleepstudy_independent": [(19, 36.5, 15), (0, 110, 34), (2, 22, 22)],
    "sleepstudy_correlated": [(19.8, 35, 11), (18.5, 110, 15), (2.3, 19, 15), (-0.45, 1, 15)],
}


@pytest.mark.parametrize("name", STUDIES)
def test_published_studies(data, name):
    model, rows = study(data, name)
    assert_is_dense(model, Dense(model, **rows), RANGES[name], 1e-3)


def plots(n=27):
    rng = np.random.default_rng(5)
    X = pd.DataFrame({"x": rng.normal(3.1, 1.2, n), "plot": rng.integers(0, 5, n)})
    y = 1.3 + 0.7 * X["x"] + rng.normal(0, 1.4, 5)[X["plot"]] + rng.normal(0, 0.8, n)
    return X, y, rng.uniform(0.3, 2.4, n)


@pytest.mark.parametrize(
    "scale",
    [
        priors.HalfNormal(scale=0.7),
        priors.HalfStudentT(scale=0.7, dof=3.4),
        priors.Exponential(scale=0.7),
        priors.InverseGammaVariance(shape=2.3, scale=0.7),
    ],
    ids=lambda scale: type(scale).__name__,
)
def test_stated_priors_and_precision_weights(scale):
    X, y, weights = plots()
    slope = priors.NormalCoefficients(coef_mean={"x": 0.3}, coef_sd={"x": 0.2})
    prior = priors.Multilevel(coefficients=slope, group_sd=scale, noise_sd=scale)
    model = bt.BayesianMultilevelRegression("plot", prior=prior)
    model.fit(X, y, precision_weight=weights)
    dense = Dense(model, X, y, precision_weight=weights)
    assert_is_dense(model, dense, [(0.3, 3.5, 40), (0, 60, 90)], 1e-4)


def test_groups_of_one_row_leave_the_sds_on_a_ridge():
    X, y, _ = plots()
    model = bt.BayesianMultilevelRegression("plot").fit(X := X.assign(plot=X.index), y)
    assert_is_dense(model, Dense(model, X, y), [(0, 5, 70), (0, 5, 70)], 1e-3)
    assert model.summary()[["mle", "map"]].isna().all(axis=None)
    assert "cannot tell the noise from the groups" in model.summary().attrs["notes"][-1]


def test_crossed_groups_of_which_one_has_mostly_single_rows():
    X = pd.DataFrame({"pupil": np.arange(100) * 9 // 10, "marker": np.arange(100) % 4})
    y = np.random.default_rng(5).normal(size=100)
    model = bt.BayesianMultilevelRegression(["pupil", "marker"]).fit(X, y)
    assert model.posterior_.nodes.moment_error < 5e-4
    assert_is_dense(model, Dense(model, X, y), [(0.3, 1.4, 26), (0, 1.3, 26), (0, 7, 20)], 1e-3)


def test_a_slope_far_from_its_origin_in_groups_of_one_row():
    X, y = pd.DataFrame({"year": [2001.0, 2002, 2004], "plot": [0, 1, 2]}), [1.0, 3, 2]
    prior = priors.Multilevel(group_sd={"plot": priors.HalfNormal(scale=2.5 * np.std(y))})
    model = bt.BayesianMultilevelRegression({"plot": ["year"]}, prior=prior, correlated=False)
    model.fit(X, y)
    assert_is_dense(model, Dense(model, X, y), [(0, 14, 24), (0, 14, 24), (0, 8, 150)], 1e-3)


def test_the_likelihood_with_slopes_in_crossed_groups():
    X, y, _ = plots(40)
    X["year"] = np.arange(40) % 7
    model = bt.BayesianMultilevelRegression({"year": [], "plot": ["x"]}).fit(X, y)
    dense, layout = Dense(model, X, y), model.posterior_.layout
    points = model.posterior_.sample(4, seed=1)
    expected = []
    for point in points:
        values = layout.unflatten(point)
        year, *sds = values["group_sd"]
        plot = np.outer(sds, sds) * (np.eye(2) + values["group_correlation"] * (1 - np.eye(2)))
        covariance = linalg.block_diag(year**2 * np.eye(7), np.kron(plot, np.eye(5)))
        line, Z = dense.design[:, :2] @ point[:2], dense.design[:, 2:]
        total = Z @ covariance @ Z.T + values["noise_variance"] * np.eye(len(y))
        expected.append(-stats.multivariate_normal(line, total).logpdf(y))
    assert_allclose(model.negative_log_likelihood(points), expected, rtol=1e-9)


def test_the_map_is_the_peak_with_the_effects_integrated_out():
    X, y, _ = plots()
    model = bt.BayesianMultilevelRegression("plot").fit(X, y)
    prior, mode = model.prior_, model.posterior_.mode()
    _, means, sds = prior.coefficients.stated(["x"], intercept=True)

    def height(point):
        intercept, slope, variance, sd = point[:4]
        line = [intercept + slope * prior.origin["x"], slope]
        noise = frozen(prior.noise_sd)(variance**0.5) - np.log(variance) / 2
        scales = noise + frozen(prior.group_sd["plot"])(sd)
        fall = model.negative_log_likelihood(point)
        return stats.norm(means, sds).logpdf(line).sum() + scales - fall

    for step in 1e-3 * np.diag(model.posterior_.spread())[:4]:
        assert max(height(mode + step), height(mode - step)) < height(mode)
