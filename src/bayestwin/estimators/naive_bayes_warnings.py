"""What naive Bayes tells its user about cells and rows that it cannot use."""

from bayestwin.closed_form.naive_bayes.columns import Unseen
from bayestwin.errors import InputError, Option, listing, quote, warn
from bayestwin.sufficient_statistics.naive_bayes.records import NaiveBayesStatistics
from bayestwin.tables.labels import sorted_levels


def warn_of_unseen(unseen: Unseen, modelled: NaiveBayesStatistics) -> None:
    """Warn of the cells that were skipped, since the fit has no probability for them."""
    logged = {modelled.schema.names[column] for column in modelled.logged}
    if outside := [name for name in unseen if name in logged]:
        warn(
            f"Values that a log-normal cannot give are left out, like missing cells, in "
            f"{listing(outside)}. To count them, name another likelihood in ",
            Option("likelihoods"),
            ".",
        )
    if levels := [name for name in unseen if name not in logged]:
        found = [f"{listing(sorted_levels(unseen[name]), 3)} in {quote(name)}" for name in levels]
        warn(
            f"Levels that the fit never saw are left out, like missing cells: "
            f"{'; '.join(found[:5])}{'; and more' if len(found) > 5 else ''}. To count a level "
            "that has no rows, declare it with a categorical dtype."
        )


def check_against_fit(batch: NaiveBayesStatistics, modelled: NaiveBayesStatistics) -> None:
    """Refuse a batch's classes that were not fitted, and warn of such levels."""
    if new := [label for label in batch.classes if label not in modelled.classes]:
        raise InputError(f"y has {listing(new)}, which the model was not fitted on; refit it")
    known = {each.column: set(each.levels) for each in modelled.categorical}
    unseen = {
        modelled.schema.names[each.column]: set(each.levels) - known[each.column]
        for each in batch.categorical
        if each.column in known and not known[each.column].issuperset(each.levels)
    }
    warn_of_unseen(unseen, modelled)
