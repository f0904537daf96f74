"""Sets leaves, each alone or from the root down, with the leaf rule's own formulas compiled."""

import numpy as np

from ...arrays import Host
from ...leaf_rule import LeafRule
from ...tracing import trace
from ..base import Solver
from .compiling import kernel
from .formulas import BLOCK, compile_formula
from .lanes import call_formula, pointer

# What is known of each node.
_GRADIENT, _HESSIAN, _COUNT, _STEP, _LOWER, _UPPER = range(6)


def plain_solver(rule: LeafRule, sums: Host, value: Host) -> Solver:
    shape, formula = rule.shape, compile_formula(trace(rule.step, 3))
    numbers = (rule.node_lambda[shape.n_splits :], rule.rate, rule.offset)
    arguments = (shape.leaf_start, *numbers, *formula, sums, value)
    return lambda span: _solve_leaves(span.start, span.stop, *arguments)


@kernel
def _solve_leaves(
    first_tree: int,
    end_tree: int,
    leaf_start: Host,
    leaf_lambda: Host,
    rate: Host,
    offset: Host,
    address: int,
    constants: Host,
    sums: Host,
    value: Host,
) -> None:
    work = np.empty((4, BLOCK))
    for tree in range(first_tree, end_tree):
        for first in range(leaf_start[tree], leaf_start[tree + 1], BLOCK):
            count = min(BLOCK, leaf_start[tree + 1] - first)
            for lane in range(count):
                work[0, lane], work[1, lane] = sums[0, first + lane], sums[1, first + lane]
                work[2, lane] = leaf_lambda[first + lane]
            call_formula(address, pointer(work), pointer(constants), count)
            for lane in range(count):
                value[first + lane] = offset[first + lane] + rate[tree] * work[3, lane]


def top_down_solver(rule: LeafRule, sums: Host, value: Host) -> Solver:
    shape, programs = rule.shape, (trace(rule.step, 3), trace(rule.divide, 8))
    addresses, constants = zip(*map(compile_formula, programs), strict=True)
    numbers = (rule.node_lambda, rule.direction, rule.rate, rule.offset)
    arguments = (shape.split_start, shape.children, numbers, addresses, constants, sums, value)
    return lambda span: _solve(span.start, span.stop, *arguments)


@kernel
def _solve(
    first_tree: int,
    end_tree: int,
    split_start: Host,
    children: Host,
    numbers: tuple[Host, ...],
    addresses: tuple[int, ...],
    constants: tuple[Host, ...],
    sums: Host,
    value: Host,
) -> None:
    node_lambda, direction, rate, offset = numbers
    work = np.empty((14, BLOCK))
    for tree in range(first_tree, end_tree):
        first, n_splits = split_start[tree], split_start[tree + 1] - split_start[tree]
        # Splits come first and leaves last, in reverse, so that a child ``~leaf`` is an index.
        nodes = np.empty((2 * n_splits + 1, 6))
        for node in range(-n_splits - 1, n_splits):
            own, leaf = (node, first + tree + ~node) if node < 0 else (n_splits - 1 - node, 0)
            for part in range(3):
                if own < 0:
                    nodes[own, part] = sums[part, leaf]
                else:
                    left, right = children[first + own, 0], children[first + own, 1]
                    nodes[own, part] = nodes[left, part] + nodes[right, part]
            work[0, 0], work[1, 0] = nodes[own, _GRADIENT], nodes[own, _HESSIAN]
            work[2, 0] = node_lambda[len(children) + leaf if own < 0 else first + own]
            call_formula(addresses[0], pointer(work), pointer(constants[0]), 1)
            nodes[own, _STEP], nodes[own, _LOWER], nodes[own, _UPPER] = work[3, 0], -np.inf, np.inf

        for split in range(n_splits):
            for part in range(3):
                work[part, 0] = nodes[split, _STEP + part]
            work[3, 0] = direction[first + split]
            for side in range(2):
                child = children[first + split, side]
                work[4 + 2 * side, 0], work[5 + 2 * side, 0] = (
                    nodes[child, _STEP],
                    nodes[child, _COUNT],
                )
            call_formula(addresses[1], pointer(work), pointer(constants[1]), 1)
            for side in range(2):
                for part in range(3):
                    nodes[children[first + split, side], _STEP + part] = work[
                        8 + 3 * side + part, 0
                    ]

        for number in range(n_splits + 1):
            leaf = first + tree + number
            value[leaf] = offset[leaf] + rate[tree] * nodes[~number, _STEP]
