"""Series and DataFrames that are made from values that vary."""

import numpy as np
import pytest
from agreement import M, V, W, at

from adtransform import DifferentiationError, jacobian

pd = pytest.importorskip("pandas")

LABELS = pd.Index(list("abcd"))
SERIES = pd.Series(W, LABELS)


@at(V)
def test_columns_go_in_and_come_out(x):
    table = pd.DataFrame(index=LABELS)
    table["square"], table["level"] = x * x, x[0]
    table["both"] = table.square * pd.Series(x, LABELS, name="x") + SERIES
    return table[["both", "level"]].to_numpy() + table["both"]["c"]


@pytest.mark.slow
@pytest.mark.skipif(pd.__version__ < "3", reason="an older pandas shares memory")
@at(V)
def test_writes_under_a_mask(x):
    series = SERIES * x
    before = series.copy()
    series[SERIES < 0] = x[0]
    series.loc[SERIES > 1] += before[SERIES > 1] ** 2
    series.iloc[1] = x[2]
    table = pd.DataFrame.from_dict({"now": series, "before": before})
    table[SERIES > 1.2] = 0.0
    return table.to_numpy() * np.divide(1.0, series, out=np.zeros(4), where=SERIES > 1).sum()


def test_buffer_like_a_series_is_filled():
    def squares(x):
        buffer = np.zeros_like(SERIES)
        for k in range(len(x)):
            buffer[k] = x[k] ** 2
        return pd.Series(buffer, SERIES.index)

    np.testing.assert_allclose(jacobian(squares, backend="numpy")(V), np.diag(2 * V))


def test_returned_frame_has_the_axes_of_its_values():
    found = jacobian(lambda m: pd.DataFrame(m, columns=["a", "b", "c"]), backend="numpy")(M)
    np.testing.assert_array_equal(found, np.eye(6).reshape(2, 3, 2, 3))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: pd.DataFrame({"a": SERIES * x}, LABELS[::-1])["a"], "has other labels"),
        (lambda x: pd.DataFrame({"sum": x}).sum(), "DataFrame.sum is not supported"),
    ],
)
def test_refused(function, reason):
    with pytest.raises(DifferentiationError, match=reason):
        jacobian(function, backend="numpy")(V)
