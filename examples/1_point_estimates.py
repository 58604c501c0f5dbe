"""Why do the MLE, the MAP and the posterior mean differ?"""

import numpy as np
import pandas as pd
from _pictures import BLUE, GREEN, GREY, ORANGE, panels, save

import bayestwin as bt

ESTIMATES = ["mle", "map", "mean"]
heights = np.random.default_rng(1).normal(178, 7, 500)

# An opinion that is 13 cm too low, held as firmly as four rows.
opinion = bt.priors.NormalInverseGamma(mean=165, mean_count=4, variance_shape=2, variance_scale=100)
informed = bt.BayesianGaussian(opinion).fit(heights[:8])
print("Eight rows and an opinion:", informed.summary()[ESTIMATES].round(1), sep="\n")

flat = bt.BayesianGaussian(bt.priors.Improper(variance_power=0)).fit(heights[:8])
print("\nThe same rows and a flat prior:", flat.summary()[ESTIMATES].round(1), sep="\n")

learner, steps = bt.BayesianGaussian(opinion), {}
for rows, height in enumerate(heights, start=1):
    steps[rows] = learner.partial_fit([height]).summary().loc["location"]
history = pd.DataFrame(steps).T.rename_axis("rows")
print("\nThe location, row by row:")
print(history.loc[[1, 4, 20, 100, 500], ["mle", "mean", "sd"]].round(1))

figure, left, right = panels("Three estimates of one variance", "The prior fades")
grid = np.linspace(1, 250, 300)
density = np.exp(informed.posterior_.marginals.take([1]).logpdf(grid[:, None]))[:, 0]
left.fill_between(grid, density, color=GREY, alpha=0.25, linewidth=0, label="posterior")
for name, colour, dashes in zip(ESTIMATES, [ORANGE, GREEN, BLUE], [":", "--", "-"], strict=True):
    left.axvline(informed.summary().loc["variance", name], c=colour, ls=dashes, label=name)
left.set(xlabel="variance (cm²)", ylim=(0, None), yticks=[])
left.legend(frameon=False)

band = history.index, history["lower"], history["upper"]
right.fill_between(*band, color=BLUE, alpha=0.15, linewidth=0, label="95% interval")
right.plot(history["mean"], c=BLUE, label="mean")
right.plot(history["mle"], c=ORANGE, ls=":", label="mle")
right.set(xlabel="rows", ylabel="location (cm)", xscale="log")
right.legend(frameon=False, loc="lower right")
save(figure, "point_estimates")
