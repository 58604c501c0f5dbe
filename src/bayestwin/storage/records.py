"""A saved model as plain data: what a file holds, before any of its classes is built."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class PlainRecord:
    """A dataclass's name and fields. ``record["mean"]`` reads or sets a field.

    A field holds a number, text, None, a NumPy array, a series, another record, or a list, tuple
    or dict of these.
    """

    name: str
    fields: dict[str, Any]

    def __getitem__(self, field: str) -> Any:
        return self.fields[field]

    def __setitem__(self, field: str, value: Any) -> None:
        self.fields[field] = value


@dataclass(eq=False)
class PlainModel:
    """An estimator's class name, arguments and state.

    ``foreign`` names the records that another package defines, which no migration sees.
    """

    estimator: str
    arguments: dict[str, Any]
    state: Any
    foreign: frozenset[str] = frozenset()

    def records(self, *names: str) -> list[PlainRecord]:
        """Return the records with these names, at any depth of the arguments and the state."""
        wanted = set(names) - self.foreign
        return [each for each in _walk([self.arguments, self.state]) if each.name in wanted]


def _walk(value: Any) -> Iterator[PlainRecord]:
    """Yield every record in a value, each after those that it holds."""
    match value:
        case PlainRecord():
            yield from _walk(value.fields)
            yield value
        case dict():
            yield from _walk(list(value.values()))
        case list() | tuple():
            for item in value:
                yield from _walk(item)


def build(value: Any, make: Callable[[PlainRecord], Any]) -> Any:
    """Return a value with each record, innermost first, replaced by what ``make`` returns."""
    match value:
        case PlainRecord():
            return make(PlainRecord(value.name, build(value.fields, make)))
        case dict():
            return {key: build(item, make) for key, item in value.items()}
        case list() | tuple():
            return type(value)(build(item, make) for item in value)
    return value
