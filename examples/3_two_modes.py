"""What does one point estimate hide?"""

import numpy as np
import pandas as pd
from _pictures import BLUE, GREEN, GREY, panels, save

import bayestwin as bt

# A resistor came from the 100 ohm drawer or the 120 ohm one, and the meter has an sd of 15.
drawers = [
    bt.priors.KnownVariance(mean=100, mean_variance=1**2, variance=15**2),
    bt.priors.KnownVariance(mean=120, mean_variance=3**2, variance=15**2),
]
prior, readings = bt.priors.Mixture(components=drawers), np.array([104.0, 126.0, 105.0])
model = bt.BayesianGaussian(prior).fit(readings)
summary, marginal = model.summary().loc["location"], model.posterior_.marginals
print(model.summary().round(1), model.posterior_.modes().round(2), sep="\n\n")

estimates = pd.DataFrame({"estimate": summary[["map", "mean"]]})
estimates.loc["median"] = model.bayes_estimate("absolute")["location"]
points = estimates.to_numpy()
estimates["chance within 2 ohms"] = marginal.cdf(points + 2) - marginal.cdf(points - 2)
print("", estimates.round({"estimate": 1, "chance within 2 ohms": 2}), sep="\n")

figure, left, right = panels("The posterior", "The MAP jumps, and the mean glides")
grid = np.linspace(94, 132, 400)
density = np.exp(marginal.logpdf(grid[:, None]))[:, 0]
left.fill_between(grid, density, color=GREY, alpha=0.35, linewidth=0)
left.axvline(summary["map"], c=GREEN, ls="--", label="map")
left.axvline(summary["mean"], c=BLUE, label="mean")
left.set(xlabel="resistance (ohms)", ylim=(0, None), yticks=[])
left.legend(frameon=False)

shifts = np.linspace(-15, 15, 61)
moved = pd.concat(bt.BayesianGaussian(prior).fit(readings + shift).summary() for shift in shifts)
right.plot(moved["mle"], moved["map"], ".", c=GREEN, label="map")
right.plot(moved["mle"], moved["mean"], c=BLUE, label="mean")
right.set(xlabel="average reading (ohms)", ylabel="estimate (ohms)")
right.legend(frameon=False)
save(figure, "two_modes")
