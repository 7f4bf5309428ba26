"""What the kernels assume of JAX beyond its stable interface. A failure here means that a new JAX changed it."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import postacc_jax as pa
from postacc_kernels import backend, powers

X = np.geomspace(1, 50, 8, dtype=np.float32)


def formula(x, b, d):
    return (x / d) ** b + (x * d) ** -b + jnp.log(x) + jnp.where(x > 3, x, 0.0)


def test_the_jaxpr_interpreter_gives_the_functions_values():
    expected = (X / 3) ** 0.7 + (X * 3) ** -0.7 + np.log(X) + (X > 3) * X
    assert_allclose(powers.call_with_log(formula, X, np.log(X), 0.7, 3.0), expected, rtol=1e-5)


def test_powers_are_rewritten_with_the_given_logarithm():
    traced = jax.make_jaxpr(lambda x, log_x, b, d: powers.call_with_log(formula, x, log_x, b, d))(
        X, X, 0.7, 3.0
    )
    on_arrays = [step.primitive.name for step in traced.eqns if step.outvars[0].aval.shape]
    message = f"powers.call_with_log no longer finds pow, log, mul or div: {on_arrays}"
    assert on_arrays.count("exp") == 2, message
    assert not {"pow", "log"} & set(on_arrays), message


def test_linear_parameters_are_found_in_the_jaxpr():
    ranges = dict.fromkeys("abc", (-9, 9))
    pattern = pa.Pattern("mine", lambda x, a, b, c: -(a * x**b / 2) + c - 1, ranges)
    assert pattern.structure.model.linear == (0, 2), "structure._terms no longer knows the primitives' names"


def test_the_default_device_can_be_read():
    cpu = jax.devices("cpu")[0]
    for choice in (cpu, "cpu"):
        with jax.default_device(choice):
            assert jax.default_device.value == choice
            assert backend.device() == cpu


@pytest.fixture
def on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def optimised(fn, size):
    return backend.compiled()(fn).lower(jax.ShapeDtypeStruct((size,), np.float32)).compile().as_text()


@pytest.mark.usefixtures("on_cpu")
def test_a_materialized_value_is_computed_once():
    def shared(x):
        y = backend.materialize(x * x)
        return y + 1, y - 2

    products = len(re.findall(r" multiply\(", optimised(shared, 8)))
    assert products == 1, "XLA drops barriers before fusion again: see backend.DISABLED_PASSES"


@pytest.mark.usefixtures("on_cpu")
def test_several_values_share_one_loop():
    def shared(x):
        y = jnp.exp(1 / x)
        return backend.in_one_loop((y + 1, y * x, y > 2))

    y = np.exp(1 / X)
    assert_allclose(np.array(backend.compiled()(shared)(X)), [y + 1, y * X, y > 2], rtol=1e-5)
    loops = len(re.findall(r" fusion\(", optimised(shared, 8)))
    assert loops == 1, "XLA no longer fuses what backend.in_one_loop gives it"


@pytest.mark.usefixtures("on_cpu")
def test_a_loop_is_not_split_over_the_cores():
    split = re.search(r"outer_dimension_partitions\W+\d", optimised(lambda x: jnp.sin(jnp.exp(x)), 1 << 24))
    assert not split, "XLA splits loops over the cores again: see backend.DISABLED_PASSES"
