"""Anyone's draws become points in the posterior's layout, or an error that says what to change."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayestwin._support.typing import Floats
from bayestwin.auditing.references import UNNAMED, FromSciPy, of_model
from bayestwin.errors import InputError, Option, listing, quote, unknown
from bayestwin.layout import Layout, Parameter
from bayestwin.posterior import Density

type Names = Mapping[str, str | list[str]]
type Transform = Callable[[Floats], ArrayLike]

_MOST_CHAINS_OF_FEW_DRAWS = 16
_USUAL_SD = ("sigma", "sd", "scale")
_USUAL_NAMES = {"intercept": ("alpha",), "coef": ("beta",), "location": ("mu", "mean")}


@dataclass(frozen=True, kw_only=True, eq=False)
class Draws:
    """Draws, and what their container says about them.

    Attributes
    ----------
    points
        Of shape (chain, draw, component).
    precision
        The floating-point type in which they were stored: float32 if any variable was.
    divergences
        The number of divergent transitions, where the sampler recorded them.
    particles
        Whether each chain is a population from sequential Monte Carlo, with no order in time.
    """

    points: Floats
    precision: type[np.floating[Any]] = np.float64
    divergences: int = 0
    particles: bool = False


def read_draws(
    source: Any,
    layout: Layout,
    names: Names,
    transforms: Mapping[str, Transform],
    posterior: Density | None = None,
) -> Draws:
    """Read a DataTree, a Dataset, a netCDF file or a mapping of arrays (chain, draw, ...).

    The ``posterior`` of a user's model supplies any deterministics that the draws lack. One from
    SciPy only numbers its components, so any labels match them by position.
    """
    unlabelled = isinstance(posterior, FromSciPy)
    for argument, mapping in [("names", names), ("transforms", transforms)]:
        check_keys(argument, mapping, layout)
    nameless = unlabelled and list(layout.slices) == [UNNAMED] and not names
    if nameless and not isinstance(source, Mapping | str | os.PathLike):
        source = {UNNAMED: source}
    variables, statistics = groups(source)
    if nameless and len(variables) == 1:
        names = {UNNAMED: next(iter(variables))}
    absent = [name for name in layout.slices if name not in names and name not in variables]
    derived = model.derived if (model := of_model(posterior)) else ()
    if needed := [name for name in absent if name not in derived]:
        raise _missing(needed, layout, variables)
    values = {}
    single = False
    for parameter in (each for each in layout.parameters if each.name not in absent):
        name = names.get(parameter.name, parameter.name)
        if isinstance(name, list | tuple):
            name, variable = parameter.name, _stacked(variables, name, parameter)
        else:
            variable = _variable(variables, name, parameter)
        if unlabelled and hasattr(variable, "dims"):
            variable = variable.drop_vars(list(variable.coords))
        single |= getattr(variable, "dtype", None) == np.float32
        values[parameter.name] = _values(variable, name, parameter, transforms.get(parameter.name))
    _check_lengths(values)
    if absent and model:
        values = layout.unflatten(model.complete(values)) | values
    return Draws(
        points=layout.flatten(values),
        precision=np.float32 if single else np.float64,
        divergences=int(np.asarray(statistics.get("diverging", 0)).sum()),
        particles="log_marginal_likelihood" in statistics
        or getattr(variables, "attrs", {}).get("sampler") == "smc",
    )


def _variable(variables: Mapping[Any, Any], name: str, parameter: Parameter) -> Any:
    if name not in variables:
        raise InputError(f"the draws have no variable {quote(name)}, only {_present(variables)}")
    return _in_order(variables[name], name, parameter)


def _stacked(variables: Mapping[Any, Any], names: Sequence[str], parameter: Parameter) -> Any:
    """Return a parameter that the draws hold as a scalar for each component."""
    if len(names) != parameter.size:
        raise InputError(
            f"names[{parameter.name!r}] needs a variable for each of {listing(parameter.labels)}, "
            f"but has {len(names)}"
        )
    scalar = Parameter(parameter.name)
    found = {name: _variable(variables, name, scalar) for name in names}
    pieces = {name: _values(each, name, scalar, None) for name, each in found.items()}
    _check_lengths(pieces)
    single = any(getattr(each, "dtype", None) == np.float32 for each in found.values())
    points = np.stack([pieces[name] for name in names], axis=-1, dtype="f" if single else float)
    return Layout((parameter,)).unflatten(points)[parameter.name]


def check_keys(argument: str, mapping: object, layout: Layout) -> None:
    """Refuse a ``names`` or ``transforms`` argument that is not keyed by the parameters."""
    if not isinstance(mapping, Mapping):
        raise InputError(Option(argument), f" must be a dict keyed by {listing(layout.slices)}")
    for key, value in mapping.items():
        if key not in layout.slices:
            if isinstance(value, str) and value in layout.slices:
                raise InputError(
                    Option(argument),
                    " maps the posterior's names to yours: write ",
                    Option(argument, {value: key}),
                )
            if key in layout.labels:
                whole = key.partition("[")[0]
                raise InputError(
                    Option(argument),
                    f" takes whole parameters, such as {whole!r}; audit also takes a scalar for "
                    "each component, in order: ",
                    Option("names", {whole: ["b1", "b2"]}),
                )
            raise unknown(f"parameter in {argument}:", key, layout.slices)
        if argument == "transforms" and not callable(value):
            raise InputError(f"transforms[{key!r}] must be a function, such as numpy.square")


def groups(source: Any) -> tuple[Mapping[Any, Any], Mapping[Any, Any]]:
    """Return the posterior's variables and the sampler's statistics."""
    if isinstance(source, str | os.PathLike):
        source = _load(Path(source))
    if not isinstance(source, Mapping):
        raise InputError(
            "draws must be a DataTree, a Dataset, the path of a netCDF file or a dict of arrays "
            f"(chain, draw, ...), not {type(source).__name__}; posterior.layout.unflatten turns an "
            "array of points into such a dict"
        )
    groups: tuple[Any, Any]
    if isinstance(source.get("posterior"), Mapping):
        groups = source["posterior"], source.get("sample_stats", {})
    elif getattr(source, "children", None):
        raise InputError(f"the draws have no group 'posterior', only {listing(source)}")
    else:
        groups = source, {}
    variables, statistics = (getattr(group, "dataset", group) for group in groups)
    return variables, statistics


def _load(path: Path) -> Any:
    import xarray as xr

    if not path.is_file():
        raise InputError(f"there is no file of draws at {str(path)!r}")
    try:
        return xr.load_datatree(path)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{str(path)!r} cannot be read as netCDF; save draws with DataTree.to_netcdf"
        ) from error


def _transforms(parameters: list[str], word: str, python: str) -> Option:
    entries = ", ".join(f"{name!r}: {python}" for name in parameters)
    return Option("transforms", dict.fromkeys(parameters, word), f"{{{entries}}}")


def _present(variables: Mapping[Any, Any]) -> str:
    return listing(variables, 20) or "none at all"


def _missing(absent: list[str], layout: Layout, variables: Mapping[Any, Any]) -> InputError:
    """Return the error for parameters that the draws call something else, with a guess at each."""
    present = {str(name).casefold(): str(name) for name in variables}
    names: dict[str, Any] = {}
    squared = []
    for parameter in (each for each in layout.parameters if each.name in absent):
        ours, labels = parameter.name, next(iter(parameter.coords.values()), ())
        sds = [name for name in _USUAL_SD if name in present and ours.endswith("variance")]
        usual = [name for name in _USUAL_NAMES.get(ours, ()) if name in present]
        guesses = [*get_close_matches(ours.casefold(), present, n=1), *usual, *sds]
        if len(parameter.coords) == 1 and all(label in variables for label in labels):
            names[ours] = list(labels)  # Bambi has a variable for each column
        else:
            names[ours] = present[guesses[0]] if guesses else "your name"
        if guesses and guesses[0] in sds:
            squared.append(ours)
    squaring = _transforms(squared, "square", "numpy.square")
    return InputError(
        f"the draws have no variable {listing(absent)}, only {_present(variables)}; say which is "
        "which with ",
        Option("names", names),
        *([" and, to turn an sd into a variance, ", squaring] if squared else []),
    )


def _in_order(variable: Any, name: str, parameter: Parameter) -> Any:
    """Return a variable with its dimensions as chain, draw, then the parameter's own."""
    if not hasattr(variable, "dims"):
        return variable
    if "draw" not in variable.dims:
        raise InputError(
            f"{name!r} has dimensions {listing(variable.dims)}; it needs 'chain' and 'draw'"
        )
    if "chain" not in variable.dims:
        variable = variable.expand_dims("chain")
    if set(variable.dims) == {"chain", "draw", *parameter.coords}:
        return variable.transpose("chain", "draw", *parameter.coords)
    return variable.transpose("chain", "draw", ...)


def _values(variable: Any, name: str, parameter: Parameter, transform: Transform | None) -> Floats:
    try:
        values = np.asarray(variable, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name!r} must be an array of numbers, with equally many draws in each chain"
        ) from error
    stored_shape = values.shape
    if transform is not None:
        values = np.asarray(transform(values.copy()), dtype=float)
    if (
        hasattr(variable, "dims")
        and values.shape == stored_shape
        and values.ndim == 2 + len(parameter.shape)
    ):
        for dim, labels in zip(variable.dims[2:], parameter.coords.values(), strict=True):
            if dim in variable.coords:
                _check_labels(name, dim, variable.get_index(dim), labels)
    if values.ndim < 2 or values.shape[2:] != parameter.shape:
        expected = ", ".join(["chain", "draw", *map(str, parameter.shape)])
        one_chain = values.shape[1:] == parameter.shape
        hint = "; for one chain, add an axis with [None]" if one_chain else ""
        raise InputError(
            f"{name!r} has shape {values.shape}{' once transformed' if transform else ''}, "
            f"but {parameter.name} needs ({expected}){hint}"
        )
    if parameter.symmetric:
        scale = np.sqrt(abs(np.diagonal(values, axis1=-2, axis2=-1)))
        with np.errstate(invalid="ignore"):
            lopsided = abs(values - values.mT) > 1e-5 * scale[..., None] * scale[..., None, :]
        if lopsided.any():
            product = _transforms([parameter.name], "cholesky", "lambda L: L @ L.mT")
            raise InputError(
                f"{name!r} is not symmetric; if it is a Cholesky factor, add ", product
            )
    return values


def _as_numbers(labels: Sequence[str]) -> list[Any]:
    """Return each label as a number if it is one: 1 equals 1.0, and 0.1 its float32 copy."""

    def value(label: str) -> Any:
        try:
            number = float(label)
        except ValueError:
            return label
        if not np.isfinite(number) or (label.isdigit() and label != str(int(label))):
            return label
        return Decimal(label) if number.is_integer() else np.float32(number)

    return [value(label) for label in labels]


def _only_counts(found: list[Any], expected: Sequence[str]) -> bool:
    """Say whether labels are the numbers, from 0 or 1, that ArviZ gives where there are none."""
    arviz = sys.modules.get("arviz_base")
    origins = {0, arviz.rcParams["data.index_origin"] if arviz else 0}
    if list(expected) == [str(at) for at in range(len(expected))]:
        origins.add(1)
    return any(found == list(range(origin, origin + len(found))) for origin in origins)


def _check_labels(name: str, dim: str, index: pd.Index, expected: tuple[str, ...]) -> None:
    found = index.tolist()
    if isinstance(index, pd.DatetimeIndex):  # one date has many spellings
        dates = pd.to_datetime(list(expected), errors="coerce", format="ISO8601", utc=True)
        expected = expected if dates.hasnans else tuple(map(str, dates))
        found = pd.to_datetime(index, utc=True).tolist()
    labels = tuple(map(str, found))
    if labels == expected:
        return
    ours, theirs = _as_numbers(expected), _as_numbers(labels)
    if ours == theirs and len(set(ours)) == len(ours):
        return
    reordered = Counter(ours) == Counter(theirs)
    if not reordered and _only_counts(found, expected):
        return
    remedy = (
        f"put them in that order with .sel({{{dim!r}: [...]}})"
        if reordered
        else f"relabel them or, to match by position, drop them with .drop_vars({dim!r})"
    )
    if len(labels) != len(expected):
        remedy = f"these draws differ in {listing(sorted(set(labels) ^ set(expected)))}"
    raise InputError(
        f"{name!r} has the labels {listing(labels)} along {dim!r}, but the posterior has "
        f"{listing(expected)}; {remedy}"
    )


def _check_lengths(values: Mapping[str, Floats]) -> None:
    shapes = {name: value.shape[:2] for name, value in values.items()}
    if len(set(shapes.values())) > 1:
        raise InputError(f"every variable needs the same (chain, draw), but they have {shapes}")
    chains, length = next(iter(shapes.values()))
    if not chains * length:
        raise InputError(f"there are no draws: {chains} chains of {length}")
    if chains > max(length, _MOST_CHAINS_OF_FEW_DRAWS):
        raise InputError(
            f"the draws have {chains} chains of {length} draws each; chains come first, so swap "
            "the first two axes (emcee's get_chain puts them second)"
        )
