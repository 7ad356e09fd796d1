"""One object under two names, and values that reach the result by an indirect route."""

import collections
import copy
import dataclasses
import functools
import itertools
import math
import operator

import numpy as np
from agreement import M, V, W, at

LABELS = np.array([2, 0, 2, 5])


@dataclasses.dataclass(eq=False)
class Box:
    value: object
    other: object = None


@at(V)
def test_objects_swapped_in_a_loop(x):
    front, back = Box(x[0]), Box(x[1])
    for value in x:
        front.value = front.value * value + back.value
        front, back = back, front
    return front.value + 2 * back.value


@at(V)
def test_lists_swapped_in_a_loop(x):
    old, new = list(x), [0.0] * len(x)
    for _ in range(len(x) - 1):
        for i in range(len(x)):
            new[i] = old[i - 1] * x[i]
        old, new = new, old
    return np.array(old)


@at(V)
@at(-V)
def test_list_under_two_names_after_a_branch(x):
    if x[0] > 0:
        a = b = [x[1]]
    else:
        a, b = [x[1]], [x[2]]
    a[0] *= x[3]
    return b[0] * a[0]


@at(V)
def test_dict_under_two_names_in_a_loop(x):
    best = current = {"value": x[0]}
    for value in x:
        current["value"] *= value
        if value < 0:
            current = {"value": value}
    return best["value"] * current["value"]


@at(V)
def test_array_inside_objects_in_a_run_time_list(x):
    boxes = [Box(x * value) for value in x]
    for box in boxes:
        box.value *= x
        box.value[0] += 1
    return sum(box.value for box in boxes)


@at(V)
def test_tree_built_at_run_time(x):
    nodes = [Box(x[0])]
    for k in range(1, len(x)):
        nodes.append(Box(x[k], nodes[k // 2]))
    for node in reversed(nodes):
        if node.other is not None:
            node.other.value *= node.value
    return nodes[0].value


@at(V)
def test_objects_that_refer_to_each_other(x):
    parent = Box(x[0])
    for value in x:
        child = Box(value, parent)
        parent.other = child
        child.other.value *= value
    return parent.other.value * parent.other.other.value


@at(V)
def test_snapshots_of_a_changing_object(x):
    state, history = Box([x[0], x[1]]), []
    for value in x:
        state.value[0] *= value
        history.append(copy.deepcopy(state))
        history.append(copy.copy(state))
    return sum(k * each.value[0] for k, each in enumerate(history))


@at(V)
def test_one_dict_appended_many_times(x):
    row, rows = {"value": 1.0}, []
    for value in x:
        row["value"] *= value
        rows.append(row)
    return sum(each["value"] for each in rows)


@at(V, LABELS)
def test_arrays_in_a_dict_with_run_time_keys(x, labels):
    sums = collections.defaultdict(lambda: np.zeros(2))
    for label, value in zip(labels, x):
        sums[label] += value * x[:2]
    return sum(np.sum(each**2) for each in sums.values())


@at(V, LABELS)
def test_nested_dicts_with_run_time_keys(x, labels):
    table = {}
    for k, label in enumerate(labels):
        table.setdefault(label, {})[k % 2] = x[k] ** 2
    return sum(value * len(row) for row in table.values() for value in row.values())


@at(V)
@at(-V)
def test_order_of_keys_set_in_branches(x):
    terms = {}
    if x[0] > 0:
        terms["a"], terms["b"] = x[1], x[2]
    else:
        terms["b"], terms["a"] = x[2], x[1]
    first, second = terms.values()
    return first / second


def collect(value, into=[]):  # noqa: B006
    into.clear()
    into.append(1.5)
    return value * into[0]


@at(V)
def test_mutable_default(x):
    return collect(x) + collect(x * x, [])


@at(V)
def test_zip_leaves_the_rest_of_an_iterator(x):
    items = iter(x)
    total = sum(a * b for a, b in zip(W[:1], items))
    total += sum(a * b for a, b in zip(items, W[:1]))
    return total * next(items)


@at(V)
def test_enumerate_leaves_the_rest_of_an_iterator(x):
    items = iter(x)
    for k, value in enumerate(items):  # noqa: B007
        if value < 0:
            break
    return k * value * sum(items)


@at(V)
def test_generator_used_up(x):
    squares = (value**2 for value in x)
    first = sum(squares)
    return first + sum(squares) + sum(map(abs, x))


@at(V)
def test_generator_made_early_and_read_late(x):
    scale = x[0]
    terms = (scale * value for value in x)
    scale = x[1]
    return sum(terms)


@at(V)
def test_reversed_range_is_an_iterator(x):
    indices = reversed(range(len(x)))
    return x[next(indices)] * sum(x[k] ** 2 for k in indices) + sum(x[k] for k in indices)


@at(V)
def test_return_in_finally_and_break_in_with(x):
    def overridden(value):
        try:
            return math.log(value)
        finally:
            if value < 1:
                return value**2  # noqa: B012

    total = 0.0
    for value in x:
        with np.errstate(all="ignore"):
            if value > 2:
                break
            total += overridden(value)
    return total


@at(V)
def test_integer_that_is_sometimes_a_float(x):
    step = 1
    for value in x:
        if value > 5:
            step = value
    return x[step] * x[0]


@at(V)
def test_booleans_as_numbers(x):
    flags = [bool(value > 0) for value in x]
    return (flags[0] + flags[2] + (not x[1] > 0)) * x[0] * sum(flags)


@at(M)
def test_row_read_before_it_is_overwritten(x):
    a = x.copy()
    rows, first = list(a), a[0].tolist()
    a[0], a[1] = a[1], a[0]
    a *= x
    return rows[0] * first


@at(V)
def test_partial_holds_its_arguments(x):
    options = {"value": x[0]}
    scaled = functools.partial(operator.mul, options["value"])
    options["value"] = x[1]
    return scaled(x[2]) * scaled.args[0]


@at(V)
def test_groupby(x):
    runs = itertools.groupby(x, key=lambda value: value > 0)
    return sum(sum(run) ** 2 for _, run in runs)


def subsets(x, k, chosen, found):
    if k == len(x):
        found.append(math.prod(chosen))
        return
    subsets(x, k + 1, chosen, found)
    chosen.append(x[k])
    subsets(x, k + 1, chosen, found)
    chosen.pop()


@at(V)
def test_backtracking(x):
    found = []
    subsets(x, 0, [], found)
    return sum(value**2 for value in found)


@at(V)
def test_write_to_a_dict_that_one_arm_in_a_loop_replaces(x):
    table = {"number": 0.2, "vector": x * x}
    i = 0
    while i < 2 and x[0] < 0.9:
        i += 1
        if i % 2:
            table = {"number": x[i], "vector": x - 0.3}
        table["number"] = np.sin(sum(t * table["number"] for t in x))
    return x @ x
