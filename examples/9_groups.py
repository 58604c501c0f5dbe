"""What changes when rows come in groups?"""

import pandas as pd
from _pictures import BLUE, GREY, ORANGE, panels, save

import bayestwin as bt

birds = bt.load_example("penguins")[0].dropna()
birds["colony"] = birds["species"] + ", " + birds["island"]
length, depth = birds["bill_length_mm"], birds["bill_depth_mm"]

pooled = bt.BayesianLinearRegression().fit(length.to_frame(), depth)
grouped = bt.BayesianMultilevelRegression("colony").fit(birds[[length.name, "colony"]], depth)
fits = {"one line": pooled, "a line for each colony": grouped}
slopes = {name: fit.summary().loc["coef[bill_length_mm]"] for name, fit in fits.items()}
print(pd.DataFrame(slopes).T[["mean", "lower", "upper"]].round(2), end="\n\n")

new = pd.DataFrame({length.name: 45.0, "colony": ["Gentoo, Biscoe", "a new colony"]})
for colony, (lower, upper) in zip(new["colony"], grouped.predict_interval(new), strict=True):
    print(f"A 45 mm bill in {colony} is {lower:.1f} to {upper:.1f} mm deep")

figure, left, right = panels(*fits, sharey=True)
for axes in left, right:
    axes.scatter(length, depth, s=6, c=GREY, alpha=0.5)
    axes.set(xlabel="bill length (mm)")
left.set(ylabel="bill depth (mm)")
ends = pd.DataFrame({length.name: [length.min(), length.max()]})
left.plot(ends, pooled.predict(ends), c=ORANGE)
for colony, own in length.groupby(birds["colony"]):
    ends = pd.DataFrame({length.name: [own.min(), own.max()], "colony": colony})
    right.plot(ends[length.name], grouped.predict(ends), c=BLUE)
save(figure, "groups")
