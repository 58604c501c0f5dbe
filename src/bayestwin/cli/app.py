"""The commands: their arguments and their help. Each imports its work only when it runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

import bayestwin
from bayestwin.cli.flags import (
    ModelFlags,
    PerRow,
    ReadFlags,
    SamplingFlags,
    option_values,
    pairs,
    with_groups,
)
from bayestwin.cli.transforms import TRANSFORMS
from bayestwin.interface import registry

ModelName = Annotated[str, typer.Argument(metavar="MODEL", help=f"{', '.join(registry.names())}.")]
Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A CSV, TSV, Parquet or xlsx file, or example:NAME (diabetes, iris, penguins, wine, "
        "breast_cancer).",
    ),
]
SavedModel = Annotated[Path, typer.Argument(metavar="FILE", help="A saved model.")]
Save = Annotated[Path | None, typer.Option(metavar="FILE", help="Save the fitted model here.")]
Json = Annotated[bool, typer.Option("--json", help="Write strict JSON.")]
Level = Annotated[float, typer.Option(metavar="P", help="The probability of each interval.")]
Figures = Annotated[str, typer.Option(metavar="SET", help="Plots for --out: full, brief or none.")]
Loss = Annotated[
    str | None,
    typer.Option(
        metavar="CSV",
        help="For a classifier: a table with a row for each action and a column for each true "
        "class, or zero-one.",
    ),
]


def _examples(*lines: str) -> str:
    return "\n\n".join(["Examples:", *(f"bayestwin {line}" for line in lines)])


app = typer.Typer(
    add_completion=False,
    invoke_without_command=True,
    context_settings={"help_option_names": ["--help", "-h"]},
    epilog=_examples(
        "compare regression example:diabetes --seed 1",
        "fit naive-bayes birds.csv --target species --save birds.btwin",
        "predict birds.btwin new.csv",
    ),
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"bayestwin {bayestwin.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fit a Bayesian model twice, with PyMC and exactly, and see whether the twins agree.

    Exit status: 0 pass, 1 fail, 2 bad input, 3 inconclusive.
    """
    if context.invoked_subcommand is None:
        print(context.get_help())


def _analysis(keys: dict[str, Any]) -> Any:
    from bayestwin.cli.analysis import Analysis

    return Analysis.of({key: value for key, value in keys.items() if value is not None}, Path())


@app.command(
    epilog=_examples(
        "compare regression example:diabetes --seed 1",
        "compare binomial trial.csv --target cured --per-row trials=treated",
        "compare gaussian heights.csv --target height --prior reference",
        "compare formula trial.csv --formula 'cured ~ dose + (1|clinic)' --family bernoulli",
        "compare naive-bayes birds.xlsx --target species --drop ring --out report",
    ),
)
@with_groups
def compare(
    model: ModelName,
    data: Data,
    *,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the report, draws and model here.")
    ] = None,
    figures: Figures = "full",
    save: Save = None,
    loss: Loss = None,
    as_json: Json = False,
    choices: ModelFlags,
    sampling: SamplingFlags,
    read: ReadFlags,
) -> int:
    """Fit exactly and with PyMC, and say whether the twins agree.

    The JSON has a loss's figures under decisions, and the model's other tables under summaries.
    """
    from bayestwin.cli.commands.compare import compare

    keys = {"model": model, "data": data, "loss": loss, **choices.keys()}
    analysis = _analysis(keys | {"read": read.keys(), "sampling": sampling.keys()})
    return compare(analysis, out=out, figures=figures, save=save, as_json=as_json)


@app.command(
    epilog=_examples(
        "fit regression example:diabetes",
        "fit regression sales.parquet --target price --option missing=drop --json",
        "fit multilevel sleep.csv --target Reaction --groups Subject=Days",
        "fit formula wards.csv --formula 'falls ~ age + (1|ward)' --family poisson",
        "fit naive-bayes birds.csv --target species --likelihood eggs=poisson --save birds.btwin",
    ),
)
@with_groups
def fit(
    model: ModelName,
    data: Data,
    *,
    save: Save = None,
    level: Level = 0.95,
    as_json: Json = False,
    choices: ModelFlags,
    read: ReadFlags,
) -> int:
    """Fit exactly, without sampling. A large file is streamed."""
    from bayestwin.cli.commands.fit import fit

    analysis = _analysis({"model": model, "data": data, "read": read.keys(), **choices.keys()})
    return fit(analysis, save=save, level=level, as_json=as_json)


@app.command(
    epilog=_examples(
        "predict prices.btwin new.csv --level 0.9",
        "predict birds.btwin new.csv --loss costs.csv --keep ring --out decisions.csv",
    ),
)
@with_groups
def predict(
    file: SavedModel,
    data: Data,
    *,
    loss: Loss = None,
    level: Level = 0.95,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Copy this column's text to the output (repeatable)."),
    ] = None,
    per_row: PerRow = None,
    options: Annotated[
        list[str] | None,
        typer.Option(
            "--option", metavar="KEY=VALUE", help="How to predict, such as unseen=average."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write here. Default: -, standard output.")
    ] = None,
    as_json: Json = False,
    read: ReadFlags,
) -> int:
    """Write predictions, class probabilities or decisions as CSV.

    Labels are matched by their text, though 2.0 is 2 and TRUE is True. Any other cell is new.

    Labels that the model holds as numbers, from Python or Parquet, are matched by value.

    A lasso or robust regression that cannot be integrated has intervals only if compare saved it.

    A formula's model takes no --loss, --per-row or --option.
    """
    from bayestwin.cli.commands.predict import predict

    return predict(
        file,
        data,
        read.keys(),
        loss=loss,
        level=level,
        keep=keep or [],
        options=option_values(options),
        per_row=pairs("--per-row", per_row, "NAME=COL"),
        out=None if out == Path("-") else out,
        as_json=as_json,
    )


@app.command(
    epilog=_examples(
        "audit report/model.btwin report/draws.nc",
        "audit heights.btwin mine.nc --name location=mu --name variance=sigma "
        "--transform variance=square",
    ),
)
def audit(
    file: SavedModel,
    draws: Annotated[Path, typer.Argument(metavar="DRAWS", help="A netCDF file of draws.")],
    *,
    name: Annotated[
        list[str] | None,
        typer.Option(metavar="PARAM=YOURS", help="A parameter's name in the draws (repeatable)."),
    ] = None,
    transform: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PARAM=HOW",
            help=f"What turns your draws into the parameter: {', '.join(TRANSFORMS)} (repeatable).",
        ),
    ] = None,
    false_alarm_rate: Annotated[
        float, typer.Option(metavar="RATE", help="The chance that right draws fail.")
    ] = 1e-3,
    as_json: Json = False,
) -> int:
    """Test any sampler's draws against a saved model's exact posterior."""
    from bayestwin.cli.commands.audit import audit

    return audit(
        file,
        draws,
        names=pairs("--name", name, "PARAM=YOURS"),
        transforms=pairs("--transform", transform, "PARAM=HOW"),
        false_alarm_rate=false_alarm_rate,
        as_json=as_json,
    )


@app.command(
    epilog=_examples(
        "run models/*.toml --out reports/demo", "run survey.toml --draws 10000 --json"
    ),
)
@with_groups
def run(
    specs: Annotated[list[Path], typer.Argument(metavar="SPEC...", help="TOML descriptions.")],
    *,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write an index here, and a folder for each description."),
    ] = None,
    figures: Figures = "full",
    markdown_only: Annotated[
        bool, typer.Option("--markdown-only", help="Write only Markdown and its pictures.")
    ] = False,
    as_json: Json = False,
    sampling: SamplingFlags,
) -> int:
    """Run the comparisons that TOML files describe. The exit status is that of the worst.

    The JSON has each comparison under results.

    One whose data were refused has an error there, and its verdict and the overall one are null.
    """
    from bayestwin.cli.commands.run import run

    return run(
        specs,
        sampling.keys(),
        out=out,
        figures=figures,
        markdown_only=markdown_only,
        as_json=as_json,
    )


@app.command(epilog=_examples("convert old.pkl new.btwin", "convert many.joblib models"))
def convert(
    old: Annotated[
        Path,
        typer.Argument(metavar="PICKLE", help="An estimator or a dict of them, pickled earlier."),
    ],
    new: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="The model file. A dict fills a folder of this name."),
    ],
) -> int:
    """Turn an earlier release's pickle into a model file.

    Entries of a dict that are not estimators are named, and left out.
    """
    from bayestwin.cli.commands.convert import convert

    return convert(old, new)
