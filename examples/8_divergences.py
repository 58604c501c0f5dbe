"""Do my divergences matter?"""

import numpy as np
import pymc as pm
from _pictures import BLUE, ORANGE, panels, save

import bayestwin as bt

gain = [28, 8, -3, 7, -1, 1, 18, 12]  # from coaching, in eight schools (Rubin, 1981)
standard_error = [15, 10, 16, 11, 9, 11, 10, 18]


def schools(*, centred):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if centred:
            theta = pm.Normal("theta", mu, tau, shape=8)
        else:
            theta = mu + tau * pm.Normal("z", shape=8)
        pm.Normal("y", theta, standard_error, observed=gain)
    return model


results = {
    "centred": bt.compare(schools(centred=True), draws=2000, seed=1),
    "non-centred": bt.compare(schools(centred=False), draws=2000, seed=1),
}
figure, *row = panels(*results, sharey=True)
for axes, (form, result) in zip(row, results.items(), strict=True):
    tau = result.estimator.marginal("tau")  # the estimator is bt.twin(model)
    print(f"{form}: tau has mean {tau.mean():.4f}, and is below 0.5 with chance {tau.cdf(0.5):.3f}")
    diverged, passed = result.audit.divergences is not None, result.verdict == "pass"
    print(f"    diverged: {diverged}, passed the audit: {passed}")

    logs = np.linspace(-4, 3.5, 60)
    drawn = np.log(result.draws["posterior"]["tau"]).to_numpy().ravel()
    axes.hist(drawn, logs, density=True, color=ORANGE, label="NUTS")
    axes.plot(logs, tau.pdf(np.exp(logs)) * np.exp(logs), c=BLUE, label="twin")
    axes.set(xlabel="log tau")
row[0].legend(frameon=False)
save(figure, "divergences")
