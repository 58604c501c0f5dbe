"""How do two groups differ?"""

import bayestwin as bt

birds = bt.load_example("penguins")[0].dropna()
adelie, chinstrap = (birds[birds["species"] == name] for name in ("Adelie", "Chinstrap"))


def show(name, contrast, even, digits):
    lower, median, upper = (f"{x:.{digits}f}" for x in contrast.quantile([0.025, 0.5, 0.975]))
    chance = contrast.probability_above(even)
    print(f"{name}: {median} ({lower} to {upper}); above {even} with chance {chance:.2f}")


masses = [bt.BayesianGaussian().fit(each["body_mass_g"]) for each in (chinstrap, adelie)]
show("Difference in mean mass", bt.difference(*masses), 0, digits=0)

heavy = [bt.BayesianBinomial().fit(each["body_mass_g"] > 4000) for each in (chinstrap, adelie)]
show("Ratio of shares over 4 kg", bt.ratio(*heavy), 1, digits=2)

X = birds[["species", "sex", "flipper_length_mm"]]
model = bt.BayesianLinearRegression().fit(X, birds["body_mass_g"])
show("Difference at one sex and flipper", model.contrast({"coef[species=Chinstrap]": 1}), 0, 0)
