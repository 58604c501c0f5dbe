"""Held-out log loss and accuracy of NaiveBayes, with its defaults, beside scikit-learn's.

    python -m benchmarks.classifiers    # the table of docs/naive-bayes.md

House votes, mushroom and the text messages are read from the folder that the environment variable
BAYESTWIN_REFERENCE_DATA names, and are left out without it.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import bayestwin as bt
from bayestwin.tables.examples import load_example

FEW, REPEATS, FOLDS = 5, 30, 5


def labelled(frame, target):
    """Declare the levels, so that no classifier meets an unseen one."""
    X = frame.drop(columns=target)
    text = X.select_dtypes(exclude="number").columns
    return X.astype(dict.fromkeys(text, "category")), frame[target].to_numpy()


def tables():
    for name in ("iris", "wine", "breast_cancer", "penguins"):
        yield name.replace("_", " "), *labelled(*load_example(name))
    yield "digits", *labelled(datasets.load_digits(as_frame=True).frame, "target")
    if not (folder := os.environ.get("BAYESTWIN_REFERENCE_DATA")):
        print("BAYESTWIN_REFERENCE_DATA is not set; leaving out three tables", file=sys.stderr)
        return
    folder = Path(folder, "classification")
    yield "house votes", *labelled(pd.read_csv(folder / "housevotes84.csv"), "Class")
    yield "mushroom", *labelled(pd.read_csv(folder / "mushroom.csv"), "class")
    files = [str(folder / f"sms_counts_{part}.svmlight") for part in ("train", "test")]
    parts = datasets.load_svmlight_files(files, n_features=7039, zero_based=True)
    yield "text messages", sparse.vstack(parts[::2], format="csr"), np.concatenate(parts[1::2])


def peers(X):
    """Yield scikit-learn's classifiers that suit a table, with the preparation that they need."""
    if sparse.issparse(X):
        yield "MultinomialNB", MultinomialNB()
        return
    prepare = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    yield "GaussianNB", make_pipeline(prepare, GaussianNB())
    if (X.dtypes == "category").all():
        # A missing cell becomes one more level.
        sizes = np.array([len(X[name].cat.categories) + X[name].hasnans for name in X])
        encode = FunctionTransformer(lambda rows: rows.apply(lambda cells: cells.cat.codes) % sizes)
        yield "CategoricalNB", make_pipeline(encode, CategoricalNB(min_categories=sizes))


def splits(y):
    rng, few = np.random.default_rng(0), []
    for _ in range(REPEATS):
        drawn = [rng.choice(np.flatnonzero(y == c), FEW, replace=False) for c in np.unique(y)]
        few.append((np.concatenate(drawn), np.delete(np.arange(len(y)), np.concatenate(drawn))))
    full = StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(y, y)
    return {f"{FEW} a class": few, "all": list(full)}


def held_out(model, X, y, pairs):
    """Return mean log loss and accuracy. A row's loss is capped at 36 nats, as in scikit-learn."""
    rows, results = X if sparse.issparse(X) else X.iloc, []
    for train, test in pairs:
        shares = model.fit(rows[train], y[train]).predict_proba(rows[test])
        truth = np.searchsorted(model.classes_, y[test])
        own = np.maximum(shares[np.arange(len(truth)), truth], np.finfo(float).eps)
        results.append((-np.log(own).mean(), np.mean(shares.argmax(axis=1) == truth)))
    return np.mean(results, axis=0)


def main():
    print("| Table | Rows | Peer | Log loss | Peer's | Ratio | Accuracy | Peer's |")
    print("|---|---|---|--:|--:|--:|--:|--:|")
    for name, X, y in tables():
        for size, pairs in splits(y).items():
            loss, accuracy = held_out(bt.NaiveBayes(), X, y, pairs)
            for peer, model in peers(X):
                their_loss, their_accuracy = held_out(model, X, y, pairs)
                print(
                    f"| {name} | {size} | {peer} | {loss:.3f} | {their_loss:.3f} | "
                    f"{loss / their_loss:.2f} | {accuracy:.1%} | {their_accuracy:.1%} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
