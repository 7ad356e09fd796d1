import ast
import dataclasses
import itertools
import math
import pickle
import re
import runpy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

from adtransform import DifferentiationError, gradient, hessian
from adtransform.choice import (
    Choice,
    adam,
    argmin,
    choose,
    gradient_ascent,
    gradient_descent,
    handle,
    local,
    loss,
    reset,
)
from adtransform.frontend import extension

ROOT = Path(__file__).parent.parent
other = Choice("other")


def close(expected):
    return pytest.approx(expected, rel=1e-12)


def regression(params, x, y):
    w, b = choose(params)
    loss((w * x + b - y) ** 2)
    return w, b


def accept(proposal, future_loss, resume):
    return resume(proposal)


def every_option(options, future_loss, resume):
    outcomes = [resume(option) for option in options]
    return [result for result, _ in outcomes], sum(total for _, total in outcomes)


def least_by_resuming(options, future_loss, resume):
    best = resume(options[0])
    for option in options[1:]:
        outcome = resume(option)
        if outcome[1] < best[1]:
            best = outcome
    return best


def refusal(function, *args):
    with pytest.raises(DifferentiationError) as caught:
        function(*args)
    return str(caught.value)


# The supplied handlers


@pytest.mark.parametrize("start", [(0.0, 0.0), (0, 0), [0.0, 0.0], np.zeros(2)])
def test_the_regression(start):
    params, total = handle(regression, gradient_descent(rate=0.01))(start, 2.0, 3.0)
    assert params == close((0.12, 0.06))
    assert total == close(7.29)


def test_adam_follows_its_recurrence():
    step = handle(regression, adam(rate=0.1))
    params, expected, m, v = (0.0, 0.0), np.zeros(2), 0.0, 0.0
    for t, x in enumerate([2.0, -1.0, 0.5, 3.0], 1):
        params, _ = step(params, x, 3.0)
        slope = 2 * (expected[0] * x + expected[1] - 3.0) * np.array([x, 1.0])
        m, v = 0.9 * m + 0.1 * slope, 0.999 * v + 0.001 * slope**2
        expected = expected - 0.1 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
        assert_allclose(params, expected, rtol=1e-12)


def test_a_step_pickles_with_its_state():
    step = handle(regression, {choose: adam(0.1), other: argmin})
    params, _ = step((0.0, 0.0), 2.0, 3.0)
    assert pickle.loads(pickle.dumps(step))(params, 1.0, 0.0) == step(params, 1.0, 0.0)


class Pair(NamedTuple):
    a: float
    b: np.ndarray


@dataclasses.dataclass(frozen=True)
class Model:
    parts: dict
    name: str


def test_parameters_keep_their_containers():
    def program(model):
        model = choose(model)
        pair = model.parts["pair"]
        loss(pair.a**2 + np.sum(pair.b**2))
        return model

    model, _ = handle(program, gradient_ascent(0.5))(Model({"pair": Pair(1.0, np.ones(2))}, "m"))
    assert (type(model), model.name, model.parts["pair"].a) == (Model, "m", 2.0)
    assert_allclose(model.parts["pair"].b, [2.0, 2.0])


@pytest.mark.parametrize(
    "options", [(5, 2, 4), [math.nan, 2.0, 4.0], np.array([7.0, 2.0, 4.0]), range(0, 40, 2)]
)
def test_argmin_takes_the_first_of_the_best(options):
    def program(options):
        x = choose(options)
        loss(abs(x - 3))
        return x

    assert handle(program, argmin)(options) == (2, 1.0)


def test_options_of_any_kind():
    def program(x):
        name, function = choose([("sin", math.sin), ("cos", math.cos), ("one", lambda _: 0.9)])
        loss(function(x))
        return name

    best = handle(program, argmin)
    assert [best(x)[0] for x in (0.1, 2.0)] == ["sin", "cos"]


# future_loss


def test_future_loss_leaves_out_the_past_and_resume_does_not():
    def program(x):
        loss(1e30)
        loss(choose(x) ** 3)

    def handler(proposal, future_loss, resume):
        slopes = gradient(future_loss)(proposal), hessian(future_loss)(proposal)
        return (future_loss(1), *slopes), resume(proposal)[1]

    assert handle(program, handler)(2.0) == ((1.0, 12.0, 12.0), 1e30)


def test_derivatives_pass_through_later_handlers():
    def program(a, b):
        a = choose(a)
        b = other(b)
        loss((a * b - 1) ** 2)

    def by_hand(a, b):
        b = b - 0.1 * 2 * (a * b - 1) * a
        return (a * b - 1) ** 2

    def report(a, future_loss, resume):
        return future_loss(a), gradient(future_loss)(a), hessian(future_loss)(a)

    found = handle(program, {choose: report, other: gradient_descent(0.1)})(0.7, 0.3)
    assert found == close(
        tuple(f(0.7, 0.3) for f in (by_hand, gradient(by_hand), hessian(by_hand)))
    )


def test_the_source_of_future_loss_runs():
    def show(proposal, future_loss, resume):
        return future_loss.source(), gradient(future_loss).source()

    namespace = {}
    for source in handle(regression, show)((0.0, 0.0), 2.0, 3.0):
        exec(source, namespace)
    assert namespace["future_loss"]((1.0, 0.0), x=2.0, y=3.0) == 1.0
    assert namespace["future_loss_gradient"]((1.0, 0.0), x=2.0, y=3.0) == (-4.0, -2.0)


def test_a_step_can_be_differentiated():
    def tuned(rate):
        return handle(regression, gradient_descent(rate))((0.0, 0.0), 2.0, 3.0)[1]

    assert gradient(tuned)(0.01) == close(2 * (30 * 0.01 - 3) * 30)


def test_future_loss_leaves_no_trace(capsys):
    log, counts, seen = [], np.zeros(2), {"runs": 0}

    def program(rng):
        log.append("before")
        print("before")
        x = choose((0.0, 1.0, 2.0))
        log.append("after")
        print("after")
        counts[0] += 1
        seen["runs"] += 1
        loss((x - 5 * rng.random()) ** 2 + counts[0] + seen["runs"])
        return x

    rng, twin = np.random.default_rng(3), np.random.default_rng(3)
    target = 5 * twin.random()
    x, total = handle(program, argmin)(rng)
    assert (x, total) == close((round(target), (round(target) - target) ** 2 + 2))
    assert (log, counts[0], seen) == (["before", "after"], 1, {"runs": 1})
    assert capsys.readouterr().out == "before\nafter\n"
    assert rng.random() == twin.random()


def test_a_later_handler_keeps_no_state_from_a_future():
    def program(x):
        scale = other((1.0, 2.0))
        loss((scale * choose(x) - 4) ** 2)
        return scale

    optimiser = adam(0.1)
    step = handle(program, {choose: optimiser, other: argmin})
    assert [step(1.0)[0] for _ in range(3)] == [2.0] * 3
    assert optimiser.steps == 3


def test_gradient_of_a_future_that_writes_earlier_arrays():
    def program(x, data):
        tail = data[1:]
        w = choose(x)
        tail *= w
        loss(np.sum(data**2))
        return data

    data = np.array([1.0, 2.0, 3.0])
    result, total = handle(program, gradient_descent(0.01))(1.0, data)
    assert_allclose(result, [1.0, 2 * 0.74, 3 * 0.74])
    assert total == close(1 + 13 * 0.74**2)
    assert_allclose(data, [1.0, 2.0, 3.0])


# resume


def test_each_resumption_has_its_own_state():
    def program(n, given, rng):
        array, items, table = np.zeros(3), [], {"sum": 0.0}
        view = array[1:]
        for i in range(n):
            items.append(1.0 * i)
        k = choose((1, 2))
        view[0] += k
        items.append(1.0 * k)
        table["sum"] += k
        given[0] += k
        return array, sum(items), table["sum"], given[0], np.ones(k), rng.random()

    first, second = handle(program, every_option)(3, [10], np.random.default_rng(0))[0]
    assert_allclose([first[0], second[0]], [[0, 1, 0], [0, 2, 0]])
    assert (first[1:4], second[1:4]) == ((4.0, 1.0, 11), (5.0, 2.0, 12))
    assert (len(first[4]), len(second[4])) == (1, 2)
    assert first[5] == second[5]


def test_resumptions_share_globals_but_not_arguments():
    tally = np.zeros(2)

    def program(holder):
        view, holder["array"] = tally[1:], np.zeros(1)
        k = choose((1, 2))
        view[0] += k
        holder["array"][0] += k
        return holder["array"][0]

    assert handle(program, every_option)({})[0] == [1, 2]
    assert list(tally) == [0, 3]


def test_program_and_handler_see_each_others_changes_in_order():
    log = []

    def program(x):
        log.append("start")
        x = choose(x)
        log.append("middle")
        return choose(x)

    def logging(proposal, future_loss, resume):
        log.append("in")
        outcome = resume(proposal + 1)
        log.append("out")
        return outcome

    step = handle(program, logging)
    assert [step(0), step(5)] == [(2, 0.0), (7, 0.0)]
    assert log == ["start", "in", "middle", "in", "out", "out"] * 2


def test_a_handler_need_not_resume():
    def program(x):
        loss(1.0)
        return math.sqrt(choose(x))

    def guard(x, future_loss, resume):
        return resume(x) if x >= 0 else (0.0, math.inf)

    step = handle(program, guard)
    assert [step(4.0), step(-1.0)] == [(2.0, 1.0), (0.0, math.inf)]


# Loops, branches and helpers

MOVES = (-1, 0, 2)


def cost(place, move, t):
    return math.cos(1.7 * place + t) + 0.1 * move * move


def move_from(place, t):
    if place > 3:
        return place - 3
    move = choose(MOVES)
    loss(cost(place + move, move, t))
    return place + move


def walk(steps):
    place, visited = 0, np.zeros(steps)
    for t in range(steps):
        place = move_from(place, t)
        visited[t] = place
        if place == -2:
            break
    loss(0.3 * visited.sum())
    return visited


def walk_with(moves):
    place, visited, total = 0, np.zeros(len(moves)), 0.0
    for t, move in enumerate(moves):
        total += 0 if place > 3 else cost(place + move, move, t)
        visited[t] = place = place - 3 if place > 3 else place + move
        if place == -2:
            break
    return total + 0.3 * visited.sum(), list(visited)


def least_by_key(options, future_loss, resume):
    return resume(min(options, key=future_loss))


@pytest.mark.parametrize("handler", [argmin, least_by_resuming, least_by_key])
def test_look_ahead_matches_enumeration(handler):
    best = handle(walk, handler)
    for steps in (0, 1, 5):
        total, visited = min(map(walk_with, itertools.product(MOVES, repeat=steps)))
        assert best(steps)[1] == close(total)
        assert list(best(steps)[0]) == visited


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
def test_a_later_future_sees_what_an_earlier_one_wrote(backend):
    def program(n):
        digits, doubled = np.zeros(n), []
        for i in range(n):
            digits[i] = choose((1, 2, 3))
            doubled.append(2 * digits[i])
        loss(abs(digits @ 10 ** np.arange(n) - 132) + abs(sum(doubled) - 12))
        return digits

    digits, total = handle(program, argmin, backend=backend)(3)
    assert (list(digits), total) == ([2, 3, 1], 0.0)


def test_a_future_that_writes_to_a_list_under_two_names():
    def program(n):
        rows = [[1.0 * j for j in range(i + 1)] for i in range(n)]
        row = rows[n - 1]
        row.append(choose((1.0, 5.0)))
        loss(abs(rows[n - 1][-1] - 5))
        return len(row)

    assert handle(program, argmin)(3) == (4, 0.0)


def test_many_choices_in_a_row():
    def pack(weights, room):
        left = np.array([room])
        for weight in weights:
            taken = choose((0, 1))
            left[0] -= taken * weight
            loss(-taken * math.sqrt(weight))
        loss(100.0 * (left[0] < 0))

    weights = [3, 1, 4, 1, 5, 9, 2, 6]
    packs = (list(itertools.compress(weights, k)) for k in itertools.product((0, 1), repeat=8))
    best = max(sum(map(math.sqrt, pack)) for pack in packs if sum(pack) <= 17)
    assert handle(pack, argmin, backend="numpy")(weights, 17)[1] == close(-best)


def test_results_that_nest_with_each_iteration():
    def program(n):
        total = 0
        for _ in range(n):
            total = 10 * total + choose((1, 2))
        return total

    assert handle(program, every_option)(2) == ([[11, 12], [21, 22]], 0.0)


def test_a_gradient_through_a_handler_that_averages_its_resumptions():
    def average(p, future_loss, resume):
        heads, tails = resume(True), resume(False)
        return p * heads[0] + (1 - p) * tails[0], p * heads[1] + (1 - p) * tails[1]

    def program(p, n):
        p, count = choose(p), 0
        for _ in range(n):
            count += 1 if other(p) else 0
        loss((count - 2) ** 2)
        return count

    # The expected loss is 3p(1 - p) + (3p - 2)**2, whose slope at 0.5 is -3.
    found = handle(program, {choose: gradient_descent(0.01), other: average})(0.5, 3)
    assert found == close((3 * 0.53, 3 * 0.53 * 0.47 + (3 * 0.53 - 2) ** 2))


def test_choices_in_a_recursion():
    def pay(amount, count):
        if amount <= 0:
            loss(100.0 * (amount < 0))
            return count
        loss(1.0)
        return pay(amount - choose((4, 3, 1)), count + 1)

    def count_up(amount):
        return 0 if amount <= 0 else 1 + count_up(amount - choose((4, 3, 1)))

    assert handle(pay, argmin)(6, 0) == handle(pay, least_by_resuming)(6, 0) == (2, 2.0)
    assert "recursion" in refusal(handle(count_up, argmin), 6)


def test_choices_in_a_while_loop():
    def change(amount):
        coins = []
        while amount > 0:
            coins.append(choose((4, 3, 1)))
            amount -= coins[-1]
            loss(1.0 if amount >= 0 else 100.0)
        return coins

    assert handle(change, argmin)(6) == ([3, 3], 2.0)


def test_gradients_through_the_later_choices_of_a_loop():
    def program(x, n):
        for _ in range(n):
            x = choose(x)
            loss(x**2)
        return x

    # With k * x**2 to come, a step multiplies x by 1 - 0.2 * k.
    first = 1 - 0.2 * (1 + 0.8**2)
    x, total = handle(program, gradient_descent(0.1))(1.0, 2)
    assert (x, total) == close((0.8 * first, first**2 * (1 + 0.8**2)))


@pytest.mark.parametrize("make", [gradient_descent, adam])
def test_a_training_loop_of_local_steps(make):
    def epoch(params, xs, ys):
        for x, y in zip(xs, ys):
            params = local(regression)(params, x, y)
        return params

    xs = np.cos(np.arange(2000.0))
    step, params, total = handle(regression, make(0.01)), (0.0, 0.0), 0.0
    for x in xs:
        params, amount = step(params, x, 2 * x + 1)
        total += amount
    found = handle(epoch, make(0.01), backend="numpy")((0.0, 0.0), xs, 2 * xs + 1)
    assert found[0] == close(params)
    assert found[1] == close(total)
    assert params == pytest.approx((2.0, 1.0), abs=1e-3)


# Scopes and nesting


def test_reset_and_local():
    def part():
        x = choose((0.0, 1.0, 2.0))
        loss((x - 1) ** 2 + 1)
        return x

    def program(wrap):
        x = wrap(part)()
        loss(10 * (x - 2) ** 2)
        return x

    step = handle(program, argmin)
    assert step(lambda f: f) == (2.0, 2.0)
    assert step(local) == (1.0, 11.0)
    assert step(reset) == (2.0, 0.0)
    assert step(lambda f: reset(local(f))) == (1.0, 10.0)


def test_a_handler_makes_a_choice_of_its_own():
    def tuned(proposal, future_loss, resume):
        descend = gradient_descent(other((0.01, 0.1, 1.0)))
        return descend(proposal, future_loss, resume)

    step = handle(handle(regression, tuned), {other: argmin})
    (params, inner), outer = step((0.0, 0.0), 2.0, 3.0)
    assert params == close((1.2, 0.6))
    assert inner == outer == pytest.approx(0.0, abs=1e-25)


def test_an_inner_handled_call_leaves_its_arguments_alone():
    def spend(array, table):
        array[0] -= choose(1.0)
        table["spent"] += 1
        return array, table

    step = handle(spend, accept)

    def outer():
        array, table = np.zeros(1), {"spent": 0}
        (changed, counted), _ = step(array, table)
        return array[0], table["spent"], changed[0], counted["spent"]

    assert handle(outer, {})()[0] == outer() == (0.0, 0, -1.0, 1)


def game(a, b):
    loss(3.0)
    a = choose(a)
    b = other(b)
    loss(a * a * b - b * b)
    return a, b


@pytest.mark.parametrize("inner, outer", [(choose, other), (other, choose)])
def test_nested_handlers_agree_with_one_table(inner, outer):
    table = {choose: gradient_descent(0.1), other: gradient_ascent(0.2)}
    result, total = handle(game, table)(1.0, 2.0)
    nested = handle(handle(game, {inner: table[inner]}), {outer: table[outer]})(1.0, 2.0)
    assert nested[0][0] == close(result)
    assert (nested[0][1], nested[1]) == close((total, total))


def test_an_outer_future_starts_at_its_choice():
    def peek(proposal, future_loss, resume):
        return future_loss(proposal)

    assert handle(handle(game, accept), {other: peek})(1.0, 2.0) == -2.0


def test_an_outer_future_inside_an_inner_one():
    def program():
        a = choose(1.0)
        loss(5.0)
        loss(a * other(2.0))
        return a

    def answer_with_future(proposal, future_loss, resume):
        return resume(future_loss(proposal))

    nested = handle(handle(program, answer_with_future), {other: answer_with_future})
    assert nested() == ((7.0, 103.0), 103.0)


# Errors


def test_a_choice_with_no_handler():
    message = refusal(handle(game, accept), 1.0, 2.0)
    assert message.startswith("other has no handler here")
    assert "b = other(b)" in message
    assert "w, b = choose(params)" in refusal(regression, (0.0, 0.0), 1.0, 1.0)
    assert "w, b = choose(params)" in refusal(gradient(regression), (0.0, 0.0), 1.0, 1.0)


def test_an_effect_that_cannot_be_undone(tmp_path):
    def program(file):
        x = choose((1, 2))
        file.write("text")
        return x

    def first(options, future_loss, resume):
        result, total = resume(options[0])
        return result, total

    with open(tmp_path / "out", "w") as file:
        assert handle(program, first)(file) == (1, 0.0)
        message = refusal(handle(program, argmin), file)
        assert "no trace" in message and 'file.write("text")' in message
        message = refusal(handle(program, every_option), file)
        assert "twice" in message and 'file.write("text")' in message


def test_what_cannot_be_made_right_is_refused():
    def endless(x):
        while x > 0.1:
            x = choose(x)
            loss(x * x)

    def inside_derivative(x):
        return gradient(lambda y: y * choose(x))(x)

    def more_to_come(a, b):
        a, b = handle(game, gradient_descent(0.1))(a, b)[0]
        loss(b)

    def two_in_a_local():
        local(lambda: loss(choose((1, 2)) * other(3)))()

    def by_result(proposal, future_loss, resume):
        result, total = resume(proposal)
        return result, total + (result is None)

    assert "uses the result" in refusal(handle(two_in_a_local, {choose: argmin, other: by_result}))
    assert "local()" in refusal(handle(endless, gradient_descent(0.1)), 1.0)
    assert "inside a derivative" in refusal(handle(inside_derivative, accept), 1.0)
    assert "b = other(b)" in refusal(handle(more_to_come, {other: gradient_ascent()}), 1.0, 2.0)
    assert "one real number" in refusal(handle(lambda x: loss(x), accept), np.ones(2))


# What users read


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/choice_*.py")), ids=lambda p: p.stem)
def test_example(example, capsys):
    runpy.run_path(str(example), run_name="__main__")  # each asserts its own answer
    assert capsys.readouterr().out


def test_the_manual_prints_what_it_shows(tmp_path, capsys):
    page = (ROOT / "docs" / "choice.md").read_text()
    code, shown = (
        re.findall(rf"^```{kind}\n(.*?)^```", page, re.M | re.S) for kind in ("python", "text")
    )
    (tmp_path / "page.py").write_text("\n".join(code))
    runpy.run_path(str(tmp_path / "page.py"))
    assert capsys.readouterr().out == "".join(shown)


def test_it_reaches_the_front_end_only_through_the_extension_module():
    files = list((ROOT / "adtransform" / "choice").glob("*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    imported = {
        f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".")
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    front_end = {name for name in imported if name.startswith("adtransform.frontend")}
    assert front_end and all(name.startswith(extension.__name__) for name in front_end)
    attributes = (node for node in nodes if isinstance(node, ast.Attribute))
    used = {node.attr for node in attributes if ast.unparse(node.value).split(".")[-1] == "cx"}
    assert used == {"out", *extension.CONTEXT_METHODS}
