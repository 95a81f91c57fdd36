"""One face for every array library, so that a test written once runs on all of them."""

import contextlib
import functools
import importlib
import os

import array_api_strict
import jax
import numpy as np
import pytest

import discrim

jax.config.update("jax_enable_x64", True)


@functools.cache
def outcome_of(make_rule):
    """The same function for the same `make_rule`, so that jit compiles it once for each shape."""

    def outcome(X, *others):
        rule = make_rule(X, *others)
        return rule.status, rule.posterior(X), rule.classify(X)

    return outcome


class NumPy:
    engine = "portable"
    eager = True

    def array(self, values):
        values = np.array(values)
        values.flags.writeable = False
        return values

    def host(self, array):
        assert isinstance(array, np.ndarray | np.generic)
        return np.asarray(array)

    def call(self, function, *arrays):
        return function(*map(self.array, arrays))

    def run(self, function, *arrays):
        """Apply a function to NumPy arrays in this library, and bring the results back."""
        return jax.tree.map(self.host, self.call(function, *arrays))

    def warns(self, match):
        if self.eager:
            return pytest.warns(discrim.DiscrimWarning, match=match)
        return contextlib.nullcontext()

    def refuses(self, make_rule, X, *others, status, match):
        """Eager libraries raise and name the cause; under jit it shows as a status and NaN."""
        if self.eager:
            with pytest.raises(discrim.DiscrimError, match=match) as caught:
                self.call(make_rule, X, *others)
            assert caught.value.status == status
            return

        found, posterior, labels = self.run(outcome_of(make_rule), X, *others)
        assert found == status
        assert np.isnan(posterior).all()
        assert (labels == -1).all()


class Kernels(NumPy):
    engine = "kernels"


class Strict(NumPy):
    """On a device of its own, which refuses arrays made elsewhere and conversion to NumPy."""

    device = array_api_strict.Device("device1")

    def array(self, values):
        return array_api_strict.asarray(values, device=self.device)

    def host(self, array):
        assert array.device == self.device
        return np.asarray(array.to_device(array_api_strict.Device("CPU_DEVICE")))


class Jit(NumPy):
    eager = False

    def array(self, values):
        return jax.numpy.asarray(values)

    def host(self, array):
        assert isinstance(array, jax.Array)
        return np.asarray(array)

    def call(self, function, *arrays):
        return jax.jit(function)(*map(self.array, arrays))


class EagerJax(Jit):
    """Concrete arrays, which NumPy and the CPU kernels read in place."""

    engine = "auto"
    eager = True
    call = NumPy.call


class Torch(NumPy):
    device = "cpu"

    def __init__(self):
        self.torch = pytest.importorskip("torch")

    def array(self, values):
        return self.torch.tensor(np.array(values), device=self.device)

    def host(self, array):
        assert array.device.type == self.device
        return array.cpu().numpy()


class CuPy(NumPy):
    engine = "auto"

    def __init__(self):
        self.cupy = importlib.import_module("cupy")

    def array(self, values):
        return self.cupy.asarray(np.array(values))

    def host(self, array):
        assert isinstance(array, self.cupy.ndarray)
        return array.get()


class CuPyPortable(CuPy):
    engine = "portable"


class JitOnGpu(Jit):
    def host(self, array):
        assert {device.platform for device in array.devices()} == {"gpu"}
        return super().host(array)


class TorchOnGpu(Torch):
    device = "cuda"
    engine = "auto"


# DISCRIM_TEST_GPU is "card", or "emulated" where CuPy runs on the CPU. That has no JAX or torch.
ON_GPU = bool(os.environ.get("DISCRIM_TEST_GPU"))
EMULATED = os.environ.get("DISCRIM_TEST_GPU") == "emulated"
GPU_LIBRARIES = {"cupy": CuPy, "cupy-portable": CuPyPortable}
GPU_LIBRARIES |= {} if EMULATED else {"jit": JitOnGpu, "torch": TorchOnGpu}
CPU_LIBRARIES = {"numpy": NumPy, "kernels": Kernels, "strict": Strict, "jit": Jit, "torch": Torch}
CPU_LIBRARIES["eager-jax"] = EagerJax
LIBRARIES = GPU_LIBRARIES if ON_GPU else CPU_LIBRARIES
