"""Formulas turned into designs, on the model's own rows and on new ones."""

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytest

from ppmle import InputError, PpmleWarning, models

TABLE = pd.DataFrame(
    {
        "y": [1, 0, 3, 2, 5, 4],
        "x": [1.0, 2.0, 4.0, 8.0, 16.0, 32.0],
        "group": ["a", "b", "c", "a", "b", "c"],
        "body mass": [3, 1, 4, 1, 5, 9],
        "ph.ecog": [0, 1, 2, 0, 1, 2],
        "scale": [2, 7, 1, 8, 2, 8],
    }
)


def design(formula, table=TABLE, **options):
    model = models.linear_regression(table, formula, **options)
    return pd.DataFrame(model["X"].get_value(), columns=model.coords["term"])


def test_terms_are_labelled_and_evaluated():
    matrix = design("y ~ group + log(`body mass`) + scale + C(`ph.ecog`) + sqrt(x)")
    assert list(matrix) == [
        "Intercept",
        "group[T.b]",
        "group[T.c]",
        "log(`body mass`)",
        "scale",
        "C(`ph.ecog`)[T.1]",
        "C(`ph.ecog`)[T.2]",
        "sqrt(x)",
    ]
    assert matrix["group[T.b]"].tolist() == [0, 1, 0, 0, 1, 0]
    np.testing.assert_array_equal(matrix["log(`body mass`)"], np.log(TABLE["body mass"]))


def test_a_dot_leaves_out_columns_with_another_role():
    table = TABLE[["y", "x"]].assign(seen=[1, 0, 1, 1, 0, 1])
    assert list(design("log1p(y) ~ .", table, event="seen")) == ["Intercept", "x"]


def test_powers_of_integers_do_not_overflow():
    matrix = design("y ~ 0 + I(big**3)", TABLE.assign(big=10**7 * TABLE["scale"]))
    assert matrix.iloc[0, 0] == 8e21


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_incomplete_rows_go_before_anything_is_computed(dtype):
    table = TABLE.assign(group=pd.Series(["a", "b", None, "a", "b", "c"], dtype=dtype), other=None)
    table.loc[5, "x"] = np.nan
    with pytest.warns(PpmleWarning, match="Dropped 2 of 6 rows"):
        model = models.poisson_regression(table, "y ~ center(x) + group")
    assert model.coords["term"] == ("Intercept", "center(x)", "group[T.b]")
    assert model.coords["row"] == (0, 1, 3, 4)
    assert model["X"].get_value()[:, 1].sum() == 0


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ age", "no column 'age'"),
        ("y ~ log(age)", "no column 'age'"),
        ("y ~ I(scale^2)", r"write a power as \*\*"),
        ("y ~ log(ph.ecog)", "backticks"),
        ("y ~ log(`ph.ecog`)", "finite, but row 0 has -inf"),
        ("y ~ (1 | group)", "random effects"),
        ("y ~ x | scale", "more parts"),
        ("y ~ x +* ", "Cannot read"),
        ("y ~ log(x x)", "Cannot read"),
        ("y ~ nothing(x)", "Cannot evaluate"),
        ("y ~ x:offset(scale)", "term of its own"),
        ("y ~ 0", "no coefficient"),
        ("~ x", "one response"),
        ("y + x ~ scale", "one response"),
        ("group ~ x", "yes-or-no"),
        ("C(y) ~ x", "one column of numbers"),
    ],
)
def test_bad_formulas_name_their_cause(formula, cause):
    with pytest.raises(InputError, match=cause):
        design(formula)


def test_a_column_of_identifiers_is_refused():
    table = pd.DataFrame({"y": np.arange(50_000.0), "id": np.arange(50_000).astype(str)})
    for formula in ("y ~ id", "y ~ C(y)"):
        with pytest.raises(InputError, match="limit is 2,000"):
            design(formula, table)


def test_a_column_name_is_never_run():
    name = "__import__('sys').exit()"
    assert list(design("y ~ .", TABLE[["y"]].assign(**{name: TABLE["x"]})))[1] == name


def test_new_rows_keep_the_levels_and_centres_of_the_old():
    formula = "y ~ center(x) + group + offset(log(scale)) | x"
    model = models.zero_inflated_poisson_regression(TABLE, formula)
    model = cloudpickle.loads(cloudpickle.dumps(model))
    data = models.new_data(model, pd.DataFrame({"x": [11.5], "group": ["c"], "scale": [3]}))
    assert {name: value.tolist() for name, value in data.items()} == {
        "X": [[1, 1, 0, 1]],
        "offset": [np.log(3)],
        "Z": [[1, 11.5]],
    }


def test_new_rows_go_into_set_data():
    model = models.logistic_regression(TABLE.assign(n=9), "y ~ x", trials="n")
    data = models.new_data(model, {"x": [0, 1], "n": [1000, 2000]})
    pm.set_data(data, model=model, coords={"row": [0, 1]})
    draws = pm.draw(pm.do(model, {"beta": np.array([50.0, 0.0])})["y"], random_seed=1)
    assert draws.tolist() == [1000, 2000]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"x": [1], "group": ["d"]}, "category that the model lacks"),
        ({"x": [1, 2], "group": ["a", None]}, "present in every new row"),
        ({"x": ["one"], "group": ["a"]}, "Cannot evaluate"),
        ({"x": [1], "group": [1]}, "category that the model lacks"),
        ({"x": [1]}, "no column 'group'"),
    ],
)
def test_bad_new_rows_name_their_cause(rows, cause):
    with pytest.raises(InputError, match=cause):
        models.new_data(models.linear_regression(TABLE, "y ~ x + group"), rows)
