"""Models that the batch builds itself."""

from concurrent.futures import Executor, Future

import pytest

import stanreg
from stanreg import Model


class AtOnce(Executor):
    def submit(self, function):
        future = Future()
        future.set_result(function())
        return future


def test_a_model_that_cannot_be_built_fails_alone(sim):
    models = {
        "no column": {"formula": "y ~ absent", "data": sim},
        "arguments": {"formula": "y ~ x", "data": sim},
        "no rows": lambda: Model("y ~ x", sim[:0]),
        "no model": lambda: "y ~ x",
        "function": lambda: Model("y ~ z", sim),
    }
    with pytest.warns(stanreg.StanregWarning, match="3 of 5 models failed"):
        batch = stanreg.brm_batch(
            models, executor=AtOnce(), chains=1, iter=400, backend="stanli", silent=True
        )
    assert [list(fit.fixef().index) for fit in batch.fits.values()] == [
        ["Intercept", "x"],
        ["Intercept", "z"],
    ]
    assert "no column 'absent'" in str(batch.errors["no column"])
    assert "no rows" in str(batch.errors["no rows"])
    assert "returned a str" in str(batch.errors["no model"])
