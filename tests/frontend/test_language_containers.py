"""Lists, dicts, sets and the containers of the standard library."""

import bisect
import collections
import copy
import heapq
import math
import operator
import statistics
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
from agreement import M, V, W, at

LABELS = np.array([2, 0, 2, 5])
LONG = [0.1 * k for k in range(40)]
ROWS = [[0.1 * k, 1.0 - 0.2 * k, 0.5] for k in range(30)]
RECORDS = [{"name": f"n{k}", "mass": 1.0 + k} for k in range(20)]


@at(V)
@at(V[:3])
def test_list_of_lists_built_in_loops(x):
    n = len(x)
    table = [[0.0] * (n + 1) for _ in range(n + 1)]
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            table[i][j] = 0.5 * table[i - 1][j] + table[i][j - 1] * x[j - 1] + x[i - 1]
    return table[n][n]


@at(V)
def test_rows_that_are_one_list(x):
    grid = [[1.0] * len(x)] * len(x)
    for i in range(len(x)):
        grid[i][0] *= x[i]
    return grid[-1][0] + grid[0][1]


@at(V)
def test_inner_list_changed_after_it_is_stored(x):
    rows = []
    for value in x:
        row = [value]
        rows.append(row)
        row.append(value * value)
    return sum(row[0] * row[1] for row in rows)


@at(V)
def test_list_of_tuples_transposed(x):
    pairs = [(value, math.sin(value)) for value in x]
    first, second = zip(*pairs)
    return np.dot(first, second)


@at(V)
def test_list_of_arrays(x):
    states = [x]
    for _ in range(len(x)):
        states.append(np.sin(states[-1]) * x)
    return np.array(states)


@at(V)
def test_one_array_appended_many_times(x):
    state, states = x.copy(), []
    for _ in range(len(x)):
        state *= x
        states.append(state)
    return np.array(states)


@at(V)
def test_list_of_dicts(x):
    rows = [{"value": value, "weight": k + 1} for k, value in enumerate(x)]
    for row in rows:
        row["value"] *= row["value"]
    return sum(row["value"] * row["weight"] for row in rows)


@at(V)
def test_list_of_none_then_values(x):
    slots = [None] * len(x)
    for i in range(len(x)):
        slots[i] = x[i] if slots[i - 1] is None else slots[i - 1] * x[i]
    return slots[-1]


@at(V)
def test_list_as_a_stack(x):
    stack, total = [x[0]], 0.0
    for value in x[1:]:
        while stack and stack[-1] < value:
            total += stack.pop() * value
        stack.append(value)
    return total + sum(stack)


@at(V)
def test_list_that_grows_while_it_is_read(x):
    work, total = list(x), 0.0
    for value in work:
        total += value**2
        if value > 1:
            work.append(value / 2)
    return total


@at(V)
def test_list_methods(x):
    items = list(x)
    items.insert(1, x[0] * x[1])
    items.reverse()
    del items[0]
    items.sort(key=abs)
    items[1:3] = [items[2] ** 2]
    del items[:1]
    items *= 2
    return np.array(items + items[::-2]) * len(items)


@at(V)
def test_tuple_that_grows(x):
    path = ()
    for value in x:
        path += (value * (path[-1] if path else 1.0),)
    return sum(path)


@at(V)
def test_run_time_list_spread_over_a_call(x):
    return math.atan2(*[value**2 for value in x[:2]]) + max(*[3 * value for value in x])


@at(V)
def test_sorting_pairs_and_names(x):
    ranked = sorted(zip(x, W), reverse=True)
    named = sorted({"b": x[0], "a": x[1]}.items())
    by_key = sorted(enumerate(x), key=operator.itemgetter(1))
    return ranked[0][0] * ranked[1][1] + named[0][1] ** 2 + by_key[0][0] * by_key[0][1]


@at(V)
def test_dict_keyed_by_loop_index(x):
    level = {0: 1.0}
    for i in range(len(x)):
        level[i + 1] = level[i] * x[i]
    return sum(value * key for key, value in level.items())


@at(V, LABELS)
@at(V, np.array([1, 1, 1, 3]))
def test_dict_keyed_by_data(x, labels):
    totals = {}
    for label, value in zip(labels, x):
        totals[label] = totals.get(label, 0.0) + value
    return sum(total**2 for total in totals.values()) * len(totals)


@at(V)
def test_dict_keyed_by_pairs(x):
    n = len(x)
    coupling = {(i, j): x[i] * x[j] for i in range(n) for j in range(i)}
    del coupling[1, 0]
    return sum(coupling[i, j] ** 2 for i, j in coupling) + ((1, 0) in coupling)


@at(V)
def test_dict_keyed_by_a_branch(x):
    sums = {}
    for value in x:
        side = "gain" if value > 0 else "loss"
        sums[side] = sums.get(side, 0.0) + value**2
    return sum(len(side) * total for side, total in sums.items()) * sums["loss"]


@at(V, 2)
def test_dict_keyed_by_formatted_names(x, depth):
    params = {"w0": x[:2], "w1": x[2:], "scale": x[0]}
    h = np.ones(2)
    for layer in range(depth):
        h = np.tanh(params[f"w{layer}"] * h)
    return h * params["scale"]


@at(V)
def test_dict_values_are_read_when_they_are_reached(x):
    level = {"a": x[0], "b": x[1]}
    total = 0.0
    for value in level.values():
        level["b"] *= x[2]
        total += value
    return total


@at(V)
def test_dict_methods(x):
    a = dict.fromkeys("pq", x[0])
    b = {**a, "r": x[1]} | {"p": x[2]}
    key, last = b.popitem()
    same = a == {"p": x[0], "q": x[0]}
    a.clear()
    return b.pop("p") * last * len(key) + b.setdefault("s", x[3]) * same + len(a)


@at(V, LABELS)
def test_defaultdict_of_lists(x, labels):
    groups = defaultdict(list)
    for label, value in zip(labels, x):
        groups[label].append(value)
    return sum(math.sin(sum(group) / len(group)) for group in groups.values())


@at(V)
def test_defaultdict_with_names(x):
    flow = defaultdict(float)
    for source, target, k in [("a", "b", 0), ("b", "c", 1), ("a", "c", 2)]:
        flow[source] -= x[k]
        flow[target] += x[k] ** 2
    return flow["a"] * flow["c"] + flow["unused"] + len(flow)


@at(V, LABELS)
def test_counter(x, labels):
    counts = Counter(labels)
    weights = Counter()
    for label, value in zip(labels, x):
        weights[label] += value
    return sum(weights[label] ** 2 / counts[label] for label in counts) + weights[99]


@at(V)
def test_ordered_dict(x):
    layers = OrderedDict([("first", x[0]), ("second", x[1])])
    layers["third"] = x[2]
    h = x[3]
    for name, weight in layers.items():
        h = math.tanh(h * weight) * len(name)
    return h * isinstance(layers, dict)


@at(V)
def test_deque_as_a_window(x):
    window, total = deque(maxlen=2), 0.0
    for value in x:
        window.append(value)
        total += sum(window) ** 2 / len(window) + window[0]
    return total


@at(V)
def test_deque_as_a_queue(x):
    queue, total = collections.deque([(0, x[0])]), 0.0
    while queue:
        depth, value = queue.popleft()
        total += value
        if depth < 2:
            queue.append((depth + 1, value * x[1]))
            queue.appendleft((depth + 1, value * x[2]))
    return total


@at(V)
def test_heap(x):
    heap = [(abs(x[0]), 0)]
    for k in range(1, len(x)):
        heapq.heappush(heap, (abs(x[k]), k))
    total = 1.0
    while heap:
        cost, k = heapq.heappop(heap)
        total = total * cost + k
    return total + heapq.nlargest(2, x)[1]


@at(1.3)
def test_bisect(x):
    knots = [0.0, 1.0, 2.5, 4.0]
    k = bisect.bisect_right(knots, x) - 1
    bisect.insort(knots, x)
    return (x - knots[k]) ** 2 * knots[2]


@at(V, LABELS)
def test_set_of_indices(x, labels):
    seen, other, total = set(), set(), 0.0
    for i, label in enumerate(labels):
        if label not in seen:
            seen.add(label)
            total += x[i] ** 2
    return total * len(seen) + len(other)


@at(V)
def test_set_of_constants_that_changes(x):
    active = {0, 1}
    alias = active
    active.add(3)
    active -= {1}
    return sum(x[i] ** 2 for i in sorted(alias))


@at(V)
def test_set_that_shrinks(x):
    left, total = set(range(len(x))), 1.0
    while left:
        best = min(left, key=lambda i: x[i])
        left.remove(best)
        total = total * x[best] + 1
    return total


@at(V)
def test_statistics(x):
    values = [value**2 for value in x]
    spread = statistics.stdev(values) + statistics.pvariance(values)
    return statistics.mean(values) * statistics.fmean(values) * statistics.median(values) + spread


@at(M)
def test_sum_that_becomes_an_array(x):
    total = 0
    for row in x:
        total += row**2
    return total * sum(x)


@at(V)
def test_none_or_value(x):
    best = previous = None
    for value in x:
        if previous is not None and (best is None or value * previous > best):
            best = value * previous
        previous = value
    return best


@at(0.7, LONG)
@at(0.7, LONG[:20])
def test_long_list_as_data(x, data):
    return sum((x * a - b) ** 2 for a, b in zip(data[:-2], data[2:]))


@at(V, ROWS, RECORDS)
def test_long_lists_of_rows_and_records(x, rows, records):
    total = 0.0
    for i in range(len(rows)):
        for j in range(len(rows[i])):
            total += math.sin(rows[i][j] * x[j])
    return total + sum(record["mass"] * x[3] ** 2 for record in records)


@at(0.7, LONG, LONG)
def test_long_list_passed_twice(x, first, second):
    first[3] = x * x
    return second[3]


@at(V)
def test_deep_copy_keeps_sharing(x):
    row = [x[0], x[1]]
    twice = copy.deepcopy([row, row])
    twice[0][0] *= x[2]
    return twice[1][0] + row[0]


@at(V)
@at(V[:2])
def test_fixed_list_zipped_with_an_array_and_spread(x):
    terms = [f(value) for f, value in zip([math.sin, math.exp, abs], x)]
    return math.hypot(*terms)


@at(2.0, 2)
def test_a_list_that_is_made_after_a_loop_that_may_return(x, n):
    if n > 0:
        for i in range(n):
            if x * i > 5:
                return x
        parts = [x * x * x]
    else:
        parts = [x]
    return parts[0] * x
