"""Losses against numerical derivatives, and the tracer against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transferboost_gpu as tb
from transferboost_gpu.losses import builtin_loss
from transferboost_gpu.objectives import OUR_NAMES, Objective
from transferboost_gpu.tracing import FUNCTIONS, UntraceableError, trace

from .cases import NEW, X_NEW, model_of

STEP = 1e-6

# Parameters; the gradient over the reported loss's derivative; and the library's hessian over the
# gradient's derivative, or None where it puts a constant or a floor in its place.
LOSSES = [
    ("squared", {}, 0.5, 1),
    ("binary", {"sigmoid": 1.7}, 1, 1),
    ("logitraw", {}, 1, 1),
    ("cross_entropy", {}, 1, 1),
    ("one_vs_all", {"sigmoid": 0.4}, 1, 1),
    ("poisson", {"poisson_max_delta_step": 0.3}, 1, np.exp(0.3)),
    ("gamma", {}, 1, 1),
    ("tweedie", {"tweedie_variance_power": 1.3}, 1, 1),
    ("tweedie", {"tweedie_variance_power": 1.0}, 1, 1),
    ("huber", {"huber_slope": 0.4}, 1, None),
    ("pseudo_huber", {"huber_slope": 0.4}, 1, 1),
    ("fair", {"fair_c": 0.4}, 1, 1),
    ("squared_log", {}, 0.5, 1),
    ("absolute", {}, 1, None),
    ("quantile", {"quantile_alpha": 0.8}, 1, None),
]


def derivative(function, margin):
    return (function(margin + STEP) - function(margin - STEP)) / (2 * STEP)


def test_every_loss_is_checked():
    assert {name for name, *_ in LOSSES} == set(OUR_NAMES.values()) - {"softmax", "softmax_class"}


@pytest.mark.parametrize(("name", "parameters", "slope", "curvature"), LOSSES)
def test_gradient_and_hessian_are_derivatives(name, parameters, slope, curvature):
    loss = builtin_loss(Objective(name, parameters), "lightgbm", 1)
    margin, y = np.random.default_rng(0).uniform([[-0.8], [0.01]], [[1.5], [1]], (2, 200))

    gradient, hessian = loss.gradient(np, margin, y)

    assert_allclose(gradient, slope * derivative(lambda m: loss.value(np, m, y), margin), atol=1e-7)
    if curvature:
        expected = curvature * derivative(lambda m: loss.gradient(np, m, y)[0], margin)
        assert_allclose(hessian, expected, atol=1e-6)
    if loss.labels == "numbers":
        assert_allclose(loss.value(np, loss.link(y), y), 0, atol=1e-12)


@pytest.mark.parametrize(("library", "factor"), [("xgboost", 2), ("lightgbm", 4 / 3)])
def test_softmax_has_its_librarys_multiple_of_the_hessian(library, factor):
    loss = builtin_loss(Objective("softmax"), library, 4)
    rng = np.random.default_rng(0)
    first, *others = rng.normal(size=(4, 200))
    y = np.eye(4)[rng.integers(0, 4, 200)].T

    def shares(first):
        odds = np.exp([first, *others])
        return odds / odds.sum(axis=0)

    gradient, hessian = loss.gradient(np, shares(first)[0], y[0])

    slope = derivative(lambda m: loss.value(np, shares(m), y).sum(axis=0), first)
    assert_allclose(gradient, slope, atol=1e-7)
    assert_allclose(hessian, factor * derivative(lambda m: shares(m)[0], first), atol=1e-7)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
@pytest.mark.parametrize("name", ["huber", "pseudo_huber", "fair", "squared_log"])
def test_intercept_minimises_the_loss(name, scale, device):
    y, weight = scale * NEW["positive"], NEW["weight"]
    keywords = {"objective": name, "sample_weight": weight, "device": device}

    (start,) = tb.refit(model_of("lightgbm"), X_NEW, y, **keywords).refit.ensemble.intercept

    loss = builtin_loss(Objective(name), "lightgbm", 1)
    below, above = (weight @ loss.gradient(np, start * (1 + gap), y)[0] for gap in (-1e-8, 1e-8))
    assert below < 0 < above


def in_place(xp, a, b):
    gradient = alias = a - b
    copy = +gradient
    gradient *= 3
    gradient **= 2
    ones = same_ones = xp.ones_like(a)
    ones /= 4
    return alias + copy + same_ones


TRACEABLE = {
    **{name: lambda xp, a, b, name=name: getattr(xp, name)(a) for name in (*FUNCTIONS, "arctan")},
    "arithmetic": lambda xp, a, b: (1 - a) * (b + 2) / (3 / b) - -a,
    "powers": lambda xp, a, b: a**2 + abs(a) ** 0.5 + 2**b + xp.square(b) + xp.reciprocal(a),
    "comparisons": lambda xp, a, b: 1 * (a < b) + 2 * (a >= 0) + 4 * (a == b) + 8 * (b != 1),
    "logic": lambda xp, a, b: xp.where(((a > 0) & ~(b <= 0)) | xp.isnan(a), 1.0, -1.0),
    "sum of truths": lambda xp, a, b: ((a > 0) + (b > 0)) * 1.0 + ((a > 1) + True),
    "chosen truths": lambda xp, a, b: xp.where(a > 0, b > 0, b < 1) + (a < b),
    "squared truths": lambda xp, a, b: xp.square(a > 0) + xp.square(b > 0),
    "converted truths": lambda xp, a, b: (a > 0).astype(float) + (b > 0),
    "extremes": lambda xp, a, b: xp.maximum(a, b) + 2 * xp.minimum(0.5, b),
    "clip": lambda xp, a, b: xp.clip(a, -1, None) + b.clip(0, 1),
    "sign": lambda xp, a, b: xp.sign(a),
    "logaddexp": lambda xp, a, b: xp.logaddexp(0, a),
    "fills": lambda xp, a, b: xp.full_like(a, 3) + xp.zeros_like(a) + xp.full_like(a > 0, 0.5),
    "NumPy's own functions": lambda xp, a, b: np.where(a > b, np.exp(a), np.float32(2) * b),
    "in place": in_place,
}


def run(program, *inputs):
    values = {f"x{number}": value for number, value in enumerate(inputs)}
    values |= {f"c{number}": value for number, value in enumerate(program.constants)}
    for number, (operation, names) in enumerate(program.steps):
        values[f"t{number}"] = 1.0 * getattr(np, operation)(*map(values.get, names))
    return [values[name] for name in program.outputs]


@pytest.mark.parametrize("name", TRACEABLE)
def test_traced_function_computes_what_numpy_does(name):
    special = [0.0, -0.0, 1, -1, 0.3, -2.5, 40, -800, 1e-310, np.inf, -np.inf, np.nan]
    a, b = np.meshgrid(special, special)

    program = trace(lambda xp, a, b: [TRACEABLE[name](xp, a, b)], 2)

    with np.errstate(all="ignore"):
        assert_allclose(TRACEABLE[name](np, a, b), run(program, a, b)[0], rtol=1e-14)


def test_every_operation_is_compiled_as_numpy_computes_it(device):
    def everything(xp, margin, y):
        a, b = y / 2 + 0.1, margin - y + 0.5
        terms = [function(xp, a, b) * n for n, function in enumerate(TRACEABLE.values(), 1)]
        return sum(terms), 1000.0

    trace(everything, 2)
    keywords = {"objective": everything, "base_score": 0.1}

    found, expected = (
        tb.refit(model_of("xgboost"), X_NEW, NEW["positive"], device=name, **keywords)
        for name in (device, "numpy")
    )

    assert_allclose(found.predict(X_NEW), expected.predict(X_NEW), rtol=1e-9)


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, a: a if a > 0 else -a,
        lambda xp, a: a - a.mean(),
        lambda xp, a: a - np.median(a),
        lambda xp, a: a * np.arange(3),
        lambda xp, a: np.asarray(a),
        lambda xp, a: a.astype("float32"),
        lambda xp, a: a / len(a),
        lambda xp, a: ~xp.where(a > 0, 1, 0),
        lambda xp, a: xp.exp(a > 0),
        lambda xp, a: np.add(a, 1, out=a),
    ],
)
def test_function_that_would_be_traced_wrongly_is_not_traced(function):
    with pytest.raises(UntraceableError, match="cannot be compiled"):
        trace(lambda xp, a: [function(xp, a)], 1)
