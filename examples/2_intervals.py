"""What do confidence and credible intervals each promise?"""

import numpy as np
import pandas as pd
from _pictures import BLUE, GREY, ORANGE, panels, save

import bayestwin as bt

rng = np.random.default_rng(2)
model = bt.BayesianGaussian(bt.priors.KnownVariance(mean=0, mean_variance=1, variance=4))
print("90% intervals from four rows:")
print(model.fit([2.9, -0.4, 1.6, 3.1]).intervals(0.9).T.round(2))

# Each experiment draws a location from the prior, and then four rows around it.
truths = rng.normal(0, 1, 2000)
experiments = rng.normal(truths[:, None], 2, (len(truths), 4))
means = experiments.mean(axis=1)
tails = [[0.05], [0.95]]
lower, upper = np.hstack([model.fit(x).posterior_.marginals.quantile(tails) for x in experiments])
covered = pd.DataFrame(
    {
        "confidence": abs(means - truths) < 1.645,  # the mean of four rows has an sd of 1
        "credible": (lower < truths) & (truths < upper),
    }
)
shares = {
    "all experiments": covered.mean(),
    "truth beyond ±1.5": covered[abs(truths) > 1.5].mean(),
    "sample mean beyond ±2": covered[abs(means) > 2].mean(),
}
print("\nShare of intervals that hold the truth:", pd.DataFrame(shares).T.round(2), sep="\n")

reference = bt.BayesianGaussian("reference")
mle = np.mean([reference.fit(x).summary().loc["variance", "mle"] for x in experiments[:1000]])
print(f"\nThe variance is 4. Its MLE averages {mle:.1f}; times n/(n - 1), {mle * 4 / 3:.1f}.")

figure, left, right = panels("Given the truth", "Given the data", sharey=True)
for axes, given, label in (left, truths, "true location"), (right, means, "sample mean"):
    bins = covered.assign(centre=given).groupby(pd.qcut(given, 9)).mean()
    axes.axhline(0.9, c=GREY, lw=0.8)
    axes.plot(bins["centre"], bins["confidence"], "s--", c=ORANGE, label="confidence")
    axes.plot(bins["centre"], bins["credible"], "o-", c=BLUE, label="credible")
    axes.set(xlabel=label, ylim=(0.5, 1.02))
left.set(ylabel="share that hold the truth")
left.legend(frameon=False, loc="lower center")
save(figure, "intervals")
