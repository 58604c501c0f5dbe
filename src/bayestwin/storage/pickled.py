"""Reading a pickle as plain data, without importing or calling what it names.

Unpickling gives a tree of `Placeholder`s. `plain` then turns the part that is wanted into records,
and only that calls any constructor, from a fixed list.
"""

import io
import math
import pickle
import zlib
from pkgutil import resolve_name
from typing import Any, ClassVar, Self

import numpy as np

from bayestwin.errors import InputError
from bayestwin.priors._labels import Labelled
from bayestwin.storage.records import PlainRecord

# What arrays, series and sparse matrices are made of. pandas keeps its text in Arrow arrays.
_CONSTRUCTORS = {
    "builtins": "bytearray bytes range slice",
    "numpy": "dtype ndarray",
    "numpy._core.multiarray": "_reconstruct scalar",
    "numpy._core.numeric": "_frombuffer",
    "pandas": "ArrowDtype BooleanDtype Categorical CategoricalDtype Float64Dtype Index Int64Dtype "
    "NA RangeIndex Series StringDtype",
    "pandas._libs.arrays": "__pyx_unpickle_NDArrayBacked",
    "pandas.arrays": "ArrowExtensionArray ArrowStringArray BooleanArray FloatingArray IntegerArray "
    "StringArray",
    "pandas.core.indexes.base": "_new_Index",
    "pandas.core.internals.managers": "SingleBlockManager",
    "pyarrow.lib": "_restore_array py_buffer type_for_alias",
    "scipy.sparse._csr": "csr_array csr_matrix",
}


class Placeholder:
    """Notes how a pickle would have made an object. Each name in the pickle gets a subclass."""

    module: ClassVar[str]
    name: ClassVar[str]
    arguments: tuple[Any, ...]
    items: dict[Any, Any]
    called = False
    state: Any = None

    def __new__(cls, *arguments: Any, **_: Any) -> Self:  # noqa: D102
        self = super().__new__(cls)
        self.arguments, self.items = arguments, {}
        return self

    def __init__(self, *_: Any) -> None:
        self.called = True

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def extend(self, _: Any) -> None:
        """Ignore the items of a subclass of list, which no model holds."""

    def __call__(self, *arguments: Any) -> Any:
        """Stand for the result of a method. The only one that a model needs is `Labelled.of`."""
        owner = self.arguments[0] if self.name == "getattr" else self
        return _placeholder(owner.module, owner.name)(*arguments)


def _placeholder(module: str, name: str) -> type[Placeholder]:
    return type("Placeholder", (Placeholder,), {"module": module, "name": name})


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self._stream = stream

    def find_class(self, module: str, name: str) -> type[Placeholder]:
        module = "builtins" if module == "__builtin__" else module  # as protocol 2 spells it
        kind, stream = _placeholder(module, name), self._stream
        if name != "NumpyArrayWrapper":
            return kind

        class JoblibArray(Placeholder):
            """joblib writes an array's contents into the stream, right after this header."""

            module, name = kind.module, kind.name

            def __setstate__(self, state: Any) -> None:
                if (dtype := plain(state["dtype"])).hasobject:
                    self.state = _Unpickler(stream).load()
                    return
                if state.get("numpy_array_alignment_bytes"):
                    stream.read(stream.read(1)[0])
                content = stream.read(math.prod(state["shape"]) * dtype.itemsize)
                array = np.frombuffer(bytearray(content), dtype)
                self.state = array.reshape(state["shape"], order=state["order"])

        return JoblibArray


def unpickled(content: bytes) -> Any:
    """Return what pickle or joblib wrote, with a `Placeholder` for every object of a class."""
    if content.startswith((b"\x1f\x8b", b"\x78")):  # gzip, or joblib's compress=True
        content = zlib.decompress(content, wbits=zlib.MAX_WBITS | 32)
    return _Unpickler(io.BytesIO(content)).load()


def plain(value: Any, caches: dict[str, set[str]] | None = None) -> Any:
    """Return a value with its placeholders made into records, arrays and series.

    ``caches`` lists, by the name of a record, the attributes that are none of its fields.
    """
    match value:
        case dict():
            return {plain(key): plain(item, caches) for key, item in value.items()}
        case list() | tuple():
            return type(value)(plain(item, caches) for item in value)
        case type() if issubclass(value, Placeholder):
            if value.name not in _CONSTRUCTORS.get(value.module, "").split():
                raise InputError(f"it needs {value.module}.{value.name}, which is not read")
            return resolve_name(f"{value.module}:{value.name}")
        case Placeholder(name="NumpyArrayWrapper"):
            return plain(value.state)
        case Placeholder(module="_codecs", name="encode"):  # bytes, in protocol 2
            return value.arguments[0].encode("latin-1")
        case Placeholder(module="collections", name="OrderedDict" | "defaultdict"):
            return plain(value.items, caches)
        case Placeholder(module="bayestwin.errors", name="Message"):
            return value.arguments[0]
        case Placeholder(module="bayestwin.priors._labels", name="Labelled"):
            return Labelled.of(*plain(value.arguments))
        case Placeholder() if value.module.startswith("bayestwin."):
            skipped = (caches or {}).get(value.name, set())
            fields = {key: item for key, item in value.state.items() if key not in skipped}
            return PlainRecord(value.name, plain(fields, caches))
        case Placeholder():
            make, arguments = plain(type(value)), plain(value.arguments)
            made = make(*arguments) if value.called else make.__new__(make, *arguments)
            if value.state is not None:
                (getattr(made, "__setstate__", None) or vars(made).update)(plain(value.state))
            return made
    return value
