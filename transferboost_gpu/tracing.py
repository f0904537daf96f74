"""Records an elementwise function of ``xp`` arrays, so that compiled backends can run it too."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

FUNCTIONS = ("sqrt", "exp", "expm1", "log", "log1p", "tanh", "sinh", "cosh", "sin", "cos", "floor")
"""Operations of one argument that have the same name in NumPy, C and Python's ``math``."""

OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!="}


class UntraceableError(TypeError):
    """The function does something that is not elementwise arithmetic."""


@dataclass(frozen=True)
class Program:
    """Straight-line float64 code, in which a truth value is 1.0 or 0.0.

    Values are named ``x0, x1, ...`` for inputs, ``c0, c1, ...`` for constants and ``t0, t1, ...``
    for the results of ``steps``. A step is an operation and the names of its arguments. The
    operations are the three tables above and ``absolute``, ``arctan``, ``power``, ``where``,
    ``maximum`` and ``minimum``, which keep NaN. Constants are passed at run time, so that one
    compiled program serves every setting.
    """

    n_inputs: int
    steps: tuple[tuple[str, tuple[str, ...]], ...]
    outputs: tuple[str, ...]
    constants: tuple[float, ...]

    def render(self, templates: Mapping[str, str]) -> list[tuple[str, str]]:
        """Return each step's name and expression, from a ``str.format`` template per operation."""
        return [
            (f"t{number}", templates[operation].format(*arguments))
            for number, (operation, arguments) in enumerate(self.steps)
        ]


def trace(function: Callable[..., Sequence[Any]], n_inputs: int) -> Program:
    """Record ``function(xp, *inputs)``, which returns a sequence of values."""
    xp = _Recorder()
    try:
        results = function(xp, *(_Value(xp, f"x{number}") for number in range(n_inputs)))
        outputs = tuple(xp.name_of(result) for result in results)
    except Exception as error:
        raise UntraceableError(
            f"The function cannot be compiled: {error}. Use arithmetic, comparisons and "
            "elementwise functions such as xp.where and xp.exp on its arguments, or pass "
            "device='cpu'."
        ) from error
    return Program(n_inputs, tuple(xp.steps), outputs, tuple(xp.constants))


class _Recorder:
    """The ``xp`` that a traced function receives."""

    inf, nan, pi, e = np.inf, np.nan, np.pi, np.e
    float64 = np.float64

    def __init__(self) -> None:
        self.steps: list[tuple[str, tuple[str, ...]]] = []
        self.constants: list[float] = []

    def name_of(self, value: Any) -> str:
        if isinstance(value, _Value):
            return value.name
        if not isinstance(value, Real | np.bool_):
            raise TypeError(f"it uses a {type(value).__name__} that is not one of its arguments")
        self.constants.append(float(value))
        return f"c{len(self.constants) - 1}"

    def record(self, operation: str, *arguments: Any, truth: bool = False) -> "_Value":
        self.steps.append((operation, tuple(map(self.name_of, arguments))))
        return _Value(self, f"t{len(self.steps) - 1}", truth)

    def __getattr__(self, name: str) -> Callable[..., "_Value"]:
        if name in (
            *FUNCTIONS,
            *OPERATORS,
            *COMPARISONS,
            "absolute",
            "arctan",
            "maximum",
            "minimum",
        ):
            return lambda *arguments: self._apply(name, arguments)
        if name in _DERIVED:
            return lambda *arguments: _DERIVED[name](self, *arguments)
        raise AttributeError(f"xp.{name} is not an elementwise function that can be compiled")

    def _apply(self, name: str, arguments: tuple[Any, ...]) -> "_Value":
        if len(arguments) != getattr(np, name).nin:
            raise TypeError(f"xp.{name} was given {len(arguments)} arguments")
        if name in COMPARISONS or not _are_truths(*arguments):
            return self.record(name, *arguments, truth=name in COMPARISONS)
        if name not in _ON_TRUTHS:
            raise TypeError(f"it applies {name} to truth values")
        return self.record(_ON_TRUTHS[name], *arguments, truth=True)

    def copy(self, value: Any) -> "_Value":
        return _Value(self, self.name_of(value), _are_truths(value))

    def where(self, condition: Any, if_true: Any, if_false: Any) -> "_Value":
        truth = _are_truths(if_true, if_false)
        return self.record("where", condition, if_true, if_false, truth=truth)

    def power(self, base: Any, exponent: Any) -> "_Value":
        if isinstance(exponent, Real) and exponent == 2:
            return self.record("multiply", base, base)
        return self.record("power", base, exponent)


# In NumPy, True + True is True.
_ON_TRUTHS = {"add": "maximum", "multiply": "multiply", "maximum": "maximum", "minimum": "minimum"}


def _are_truths(*values: Any) -> bool:
    return all(isinstance(v, bool | np.bool_) or getattr(v, "truth", False) for v in values)


def _bitwise(logical: str) -> Callable[..., Any]:
    def function(xp: Any, *values: Any) -> Any:
        if not _are_truths(*values):
            raise TypeError("it applies &, | or ~ to numbers")
        return getattr(xp, logical)(*values)

    return function


def _full_like(xp: Any, model: Any, fill: Any) -> Any:
    return xp.not_equal(fill, 0.0) if _are_truths(model) else xp.copy(fill * 1.0)


def _clip(xp: Any, value: Any, low: Any, high: Any) -> Any:
    value = xp.copy(value) if low is None else xp.maximum(value, low)
    return value if high is None else xp.minimum(value, high)


_DERIVED: dict[str, Callable[..., Any]] = {
    "abs": lambda xp, a: xp.absolute(a),
    "fabs": lambda xp, a: xp.absolute(a),
    "negative": lambda xp, a: xp.multiply(a, -1.0),
    "positive": lambda xp, a: xp.copy(a),
    "asarray": lambda xp, a: a,
    "square": lambda xp, a: xp.power(a, 2),
    "reciprocal": lambda xp, a: xp.divide(1.0, a),
    "greater": lambda xp, a, b: xp.less(b, a),
    "greater_equal": lambda xp, a, b: xp.less_equal(b, a),
    "isnan": lambda xp, a: xp.not_equal(a, a),
    "logical_not": lambda xp, a: xp.equal(a, 0.0),
    "logical_and": lambda xp, a, b: xp.minimum(xp.not_equal(a, 0.0), xp.not_equal(b, 0.0)),
    "logical_or": lambda xp, a, b: xp.maximum(xp.not_equal(a, 0.0), xp.not_equal(b, 0.0)),
    "bitwise_and": _bitwise("logical_and"),
    "bitwise_or": _bitwise("logical_or"),
    "invert": _bitwise("logical_not"),
    "sign": lambda xp, a: xp.where(xp.less(a, 0.0), -1.0, xp.where(xp.less(0.0, a), 1.0, a)),
    "expit": lambda xp, a: xp.divide(1.0, 1.0 + xp.exp(-a)),
    "logaddexp": lambda xp, a, b: xp.maximum(a, b) + xp.log1p(xp.exp(-xp.absolute(a - b))),
    "clip": _clip,
    "zeros_like": lambda xp, a: _full_like(xp, a, 0.0),
    "ones_like": lambda xp, a: _full_like(xp, a, 1.0),
    "full_like": _full_like,
}


def _method(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: "_Value", *others: Any) -> Any:
        return getattr(self.xp, name)(*((*others, self) if reflected else (self, *others)))

    return method


def _in_place(name: str) -> Callable[..., Any]:
    """As with an array, every variable that holds this value sees the change."""

    def method(self: "_Value", other: Any) -> Any:
        vars(self).update(vars(getattr(self.xp, name)(self, other)))
        return self

    return method


class _Value:
    """One row's value of an array. NumPy's own functions accept it too."""

    def __init__(self, xp: _Recorder, name: str, truth: bool = False) -> None:
        self.xp, self.name, self.truth = xp, name, truth

    __add__, __radd__ = _method("add"), _method("add", reflected=True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", reflected=True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", reflected=True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", reflected=True)
    __pow__, __rpow__ = _method("power"), _method("power", reflected=True)
    __and__, __rand__ = _method("bitwise_and"), _method("bitwise_and")
    __or__, __ror__ = _method("bitwise_or"), _method("bitwise_or")
    __neg__, __pos__ = _method("negative"), _method("positive")
    __abs__, __invert__ = _method("absolute"), _method("invert")
    __lt__, __le__ = _method("less"), _method("less_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __eq__, __ne__ = _method("equal"), _method("not_equal")
    __iadd__, __isub__ = _in_place("add"), _in_place("subtract")
    __imul__, __itruediv__ = _in_place("multiply"), _in_place("divide")
    __iand__, __ior__ = _in_place("bitwise_and"), _in_place("bitwise_or")
    __ipow__ = _in_place("power")
    clip, copy = _method("clip"), _method("copy")

    def astype(self, dtype: Any) -> "_Value":
        if np.dtype(dtype) != np.float64:
            raise TypeError(f"it converts to {np.dtype(dtype)}, and only float64 is compiled")
        return _Value(self.xp, self.name)

    def __bool__(self) -> bool:
        raise TypeError("it branches on a row's value")

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("it converts an argument to a NumPy array")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        return getattr(self.xp, ufunc.__name__)(*inputs)

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> Any:
        return getattr(self.xp, function.__name__)(*inputs, **options)
