"""The commands and the descriptions in the README and the manual run, on simulated files."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayestwin as bt
from bayestwin.cli import main
from tests.kept import FIXTURES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = ROOT / "docs/command-line.md"
QUICK = {"--figures": "none", "--seed": "1"}  # for the commands that sample


def blocks(page, language):
    text = page.read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("bayestwin ")]


def descriptions(page):
    """Return the page's whole descriptions, and its parts of one. A pyproject.toml is neither."""
    found = [(text, tomllib.loads(text)) for text in blocks(page, "toml")]
    whole = [text for text, keys in found if "model" in keys]
    return whole, [text for text, keys in found if not keys.keys() & {"model", "project"}]


def run(words, capsys):
    if words[0] in ("compare", "run"):
        words = words + [f"{flag}={value}" for flag, value in QUICK.items() if flag not in words]
    status = main(words)
    assert status == 0, "\n".join([f"bayestwin {shlex.join(words)}", *capsys.readouterr()])


def birds(rng, n):
    heron = rng.random(n) < 0.5
    diet = rng.multinomial(12, np.where(heron[:, None], [0.6, 0.3, 0.1], [0.3, 0.3, 0.4]))
    return pd.DataFrame(
        {
            "ring": [f"R{at}" for at in range(n)],
            "species": np.where(heron, "heron", "tern"),
            "site": rng.integers(1, 4, n),
            "eggs": rng.poisson(2 + 2 * heron),
            **dict(zip(["fish", "crabs", "worms"], diet.T, strict=True)),
        }
    )


def tables(rng):
    """Return the examples' tables by the names of their files."""
    n = 120
    group, x = np.arange(n) % 8, rng.normal(size=n)
    effect, days = rng.normal(0, 0.6, 8)[group], rng.integers(5, 30, n)
    wards = pd.DataFrame({"ward": group, "age": np.round(75 + 8 * x), "days": days})
    night, area = np.arange(n) // 8, 100 + 20 * x
    return {
        "birds.csv": birds(rng, n),
        "new.csv": birds(rng, 5).drop(columns="species"),
        "houses.csv": pd.DataFrame({"area": area, "price": rng.normal(3 * area, 25)}),
        "sleep.csv": pd.DataFrame(
            {"Subject": group, "Days": night, "Reaction": 250 + (10 + 5 * effect) * night + 20 * x}
        ),
        "visits.csv": pd.DataFrame(
            {"clinic": group, "dose": x, "cured": (rng.logistic(x + effect) > 0).astype(int)}
        ),
        "wards.csv": wards.assign(falls=rng.poisson(days * np.exp(0.3 * x + effect - 2))),
        "new-patients.csv": wards.head(),
    }


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder with every file that an example reads and no earlier example writes."""
    folder, rng = tmp_path_factory.mktemp("examples"), np.random.default_rng(1)
    for name, table in tables(rng).items():
        table.to_csv(folder / name, index=False)
    birds(rng, 120).drop(columns="ring").to_excel(folder / "birds.xlsx", index=False)
    (costs,) = (text for text in blocks(MANUAL, "text") if text.startswith("action,"))
    (folder / "costs.csv").write_text(costs, "utf-8")

    heights = bt.BayesianGaussian().fit(rng.normal(170, 9, 40))
    bt.save(heights, folder / "heights.btwin")
    exact = heights.posterior_.layout.unflatten(heights.posterior_.sample((4, 1000), seed=1))
    mine = {"mu": exact["location"], "sigma": np.sqrt(exact["variance"])}
    draws = xr.Dataset({name: (("chain", "draw"), values) for name, values in mine.items()})
    xr.DataTree.from_dict({"posterior": draws}).to_netcdf(folder / "mine.nc")

    shutil.copy(FIXTURES / "release_0_3/sampled.pickle", folder / "old.pkl")
    shutil.copy(FIXTURES / "release_0_3/estimators.joblib", folder / "many.joblib")
    return folder


@pytest.fixture
def folder(files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page)], ids=lambda page: page.name
)
def test_commands_run_in_their_order(page, folder, capsys):
    for text in descriptions(page)[0]:  # each is named after its data
        (folder / tomllib.loads(text)["data"]).with_suffix(".toml").write_text(text, "utf-8")
    for words in commands(page):
        run(words, capsys)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(descriptions(page))], ids=lambda page: page.name
)
def test_descriptions_run(page, folder, capsys):
    """A part takes the place of the same key in the manual's first description."""
    whole, parts = descriptions(page)
    first = descriptions(MANUAL)[0][0]
    for part in parts:
        keys = "|".join(tomllib.loads(part))
        whole.append(re.sub(rf"(?m)^({keys}) = .*\n", "", first) + part)
    for text in whole:
        (folder / "description.toml").write_text(text, "utf-8")
        run(["run", "description.toml"], capsys)
