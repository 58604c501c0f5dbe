"""Has my sampler converged to the right answer, and what if my model is not conjugate?"""

import numpy as np
import pymc as pm
from _pictures import BLUE, GREY, ORANGE, panels, save

import bayestwin as bt

hours = np.array([81.0, 104, 92, 67, 110, 98, 75, 101, 88, 107, 95, 84])  # until each bulb failed
model = bt.BayesianGaussian("reference").fit(hours)


def metropolis(*, jacobian, steps=20_000):
    """Walk four chains in the location and the log variance, under the prior 1/variance."""

    def log_density(location, log_variance):
        squares = ((hours - location[:, None]) ** 2).sum(axis=1)
        natural = -squares / np.exp(log_variance) / 2 - (len(hours) / 2 + 1) * log_variance
        return natural + jacobian * log_variance

    rng, here, path = np.random.default_rng(7), np.repeat([[90.0], [5.0]], 4, axis=1), []
    for _ in range(steps):
        there = here + rng.normal(0, [[6.0], [0.7]], here.shape)
        accept = np.log(rng.random(4)) < log_density(*there) - log_density(*here)
        path.append(here := np.where(accept, there, here))
    location, log_variance = np.stack(path[500::5], axis=-1)
    return {"location": location, "variance": np.exp(log_variance)}


wrong, right = metropolis(jacobian=False), metropolis(jacobian=True)
for name, draws in ("Without the Jacobian", wrong), ("With it", right):
    result = bt.audit(draws, model.posterior_)
    print(f"{name}: {result.verdict}")
    print(result.table[["exact_mean", "sampled_mean", "r_hat"]].round(2), end="\n\n")
print("PyMC's twin:", bt.compare(model, hours, seed=7).verdict)

# Six more bulbs were still burning when the test stopped at 110 hours. No conjugate prior covers
# that, but it is one more term in the textbook model.
with model.pymc_model(hours) as extended:
    life = pm.Normal.dist(extended["location"], pm.math.sqrt(extended["variance"]))
    pm.Potential("survivors", 6 * pm.logccdf(life, 110.0))
    tree = pm.sample(tune=500, chains=2, cores=1, nuts_sampler="pymc", random_seed=7, quiet=True)
censored = tree["posterior"]["location"].to_numpy()
print(f"\nMean life from the failures alone: {model.summary().loc['location', 'mean']:.0f} hours")
print(f"Counting the survivors too: about {censored.mean():.0f} hours")

figure, audited, beyond = panels("Converged, and wrong", "Beyond conjugacy")
marginals, filled = model.posterior_.marginals, {"histtype": "stepfilled", "alpha": 0.4}
for axes, position, grid, draws, colour, label in (
    (audited, 1, np.linspace(1, 700, 281), wrong["variance"], ORANGE, "without the Jacobian"),
    (beyond, 0, np.linspace(75, 125, 201), censored, BLUE, "with the survivors"),
):
    axes.hist(draws.ravel(), grid[::8], density=True, color=colour, label=label, **filled)
    exact = np.exp(marginals.take([position]).logpdf(grid[:, None]))
    axes.plot(grid, exact, c=GREY, label=["exact, failures alone", "exact"][position])
    axes.set(xlabel=["location (hours)", "variance (hours²)"][position], yticks=[])
    axes.margins(y=0.25)
    axes.legend(frameon=False)
save(figure, "audit_and_extend")
