"""How do probabilities become decisions, and which classifier should supply them?"""

import numpy as np
import pandas as pd
from _pictures import BLUE, ORANGE, panels, save
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import bayestwin as bt

tumours = load_breast_cancer(as_frame=True)
X, y = tumours.data[["mean radius", "mean texture"]], tumours.target_names[tumours.target]
X, X_new, y, y_new = train_test_split(X, y, test_size=0.5, stratify=y, random_state=6)
model = bt.GaussianBayesClassifier().fit(X, y)

loss = pd.DataFrame({"benign": [0, 4, 1], "malignant": [20, 0, 1]}, ["clear", "treat", "retest"])
print(loss)
likeliest = np.where(model.predict(X_new) == "malignant", "treat", "clear")
policies = {
    "likeliest class": likeliest,
    "least risk, no retest": model.decide(X_new, loss.drop("retest")),
    "least risk": model.decide(X_new, loss),
}
outcomes = [
    {
        "missed": np.sum((actions == "clear") & (y_new == "malignant")),
        "overtreated": np.sum((actions == "treat") & (y_new == "benign")),
        "retested": np.sum(actions == "retest"),
        "mean loss": np.mean([loss.loc[pair] for pair in zip(actions, y_new, strict=True)]),
    }
    for actions in policies.values()
]
print("", pd.DataFrame(outcomes, index=list(policies)).round(2), sep="\n")
print("", model.bayes_risk(loss, X_new, y_new).round(3), sep="\n")
save(bt.plots.decision_regions(model, X, y, loss=loss), "decision_regions")

# Thirty simulated yes-or-no columns. The first six share noise, which naive Bayes cannot know.
rng = np.random.default_rng(6)


def simulate(n_rows):
    classes = np.arange(n_rows) % 2
    columns = rng.normal(0.6 * classes[:, None], 1, (n_rows, 30))
    columns[:, :6] += rng.normal(0, 2, (n_rows, 1))
    return columns > 0.3, classes


held_out, sizes = simulate(4000), [20, 40, 80, 160, 640, 2560]
rivals = {"naive Bayes": bt.NaiveBayes(), "logistic": bt.BayesianLogisticRegression()}
trials = [
    {"rows": size} | {name: 1 - each.fit(*rows).score(*held_out) for name, each in rivals.items()}
    for size in sizes
    for rows in map(simulate, [size] * 20)
]
errors = pd.DataFrame(trials).groupby("rows").mean()
print("\nError rate, averaged over 20 training sets:", errors.T.round(3), sep="\n")

figure, axes = panels("Generative against discriminative", height=2.8)
axes.plot(errors["naive Bayes"], "s--", c=ORANGE, label="naive Bayes")
axes.plot(errors["logistic"], "o-", c=BLUE, label="logistic regression")
axes.set(xlabel="training rows", ylabel="error rate on new rows", xscale="log")
axes.set_xticks(sizes, map(str, sizes))
axes.minorticks_off()
axes.legend(frameon=False)
save(figure, "learning_curves")
