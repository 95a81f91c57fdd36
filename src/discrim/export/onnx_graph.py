"""An ONNX graph while it is being built."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ML = "ai.onnx.ml"


class Graph:
    """It takes the oldest opsets that serve, so that older runtimes can run it."""

    def __init__(self, onnx: Any, input_names: Collection[str]) -> None:
        self.onnx, self.taken = onnx, set(input_names)
        self.opsets, self.ir_version = {"": 17}, 8
        self.inputs, self.outputs = list[Any](), list[Any]()
        self.nodes, self.constants = list[Any](), list[Any]()

    def input(self, name: str, dtype: Any, width: int) -> str:
        self.inputs.append(self._tensor(name, dtype, width))
        return name

    def output(self, name: str, dtype: Any, *width: int) -> str:
        self.outputs.append(self._tensor(name := self._unused(name), dtype, *width))
        return name

    def add(self, operator: str, *inputs: Any, to: str | None = None, **attributes: Any) -> str:
        """Add a node whose inputs are arrays or earlier results' names. Return its own name."""
        return self.add_several(operator, [to], *inputs, **attributes)[0]

    def add_several(
        self, operator: str, results: list[str | None], *inputs: Any, **attributes: Any
    ) -> list[str]:
        """The same for a node with several results. Those that are None get a name."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        stem = f"{operator.lower()}{len(self.nodes)}"
        named = [x or self._unused(f"{stem}_{i}" if i else stem) for i, x in enumerate(results)]
        self.nodes.append(self.onnx.helper.make_node(operator, names, named, **attributes))
        return named

    def cast(self, x: str, dtype: Any) -> str:
        node = self.add("Cast", x)
        self.nodes[-1].attribute.append(self.onnx.helper.make_attribute("to", self._type(dtype)))
        return node

    def looked_up(self, texts: str, numbers: dict[str, int], otherwise: int) -> str:
        """The number for each text of a column, without the spaces around it. A blank gives 0."""
        self.opsets, self.ir_version = {"": 20, _ML: 2}, 9
        # With no split, each text gives one trimmed part. If all are blank, there are no parts.
        parts, _ = self.add_several("StringSplit", [None, None], texts, maxsplit=0)
        keys = numbers | {"": 0}
        table: dict[str, Any] = {"keys_strings": list(keys), "values_int64s": list(keys.values())}
        found = self.add("LabelEncoder", parts, domain=_ML, default_int64=otherwise, **table)
        return self.add("ReduceSum", found, np.array([2], np.int64), keepdims=0)

    def sum_of_squares(self, x: str, axis: int) -> str:
        if self.opsets[""] < 18:
            return self.add("ReduceSumSquare", x, axes=[axis], keepdims=0)
        return self.add("ReduceSumSquare", x, np.array([axis], np.int64), keepdims=0)

    def model(self, name: str, **properties: Any) -> Any:
        helper = self.onnx.helper
        graph = helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid(*pair) for pair in self.opsets.items()]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=self.ir_version, **properties
        )

    def _type(self, dtype: Any) -> Any:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _tensor(self, name: str, dtype: Any, *width: int) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self._type(dtype), ["rows", *width])

    def _constant(self, array: NDArray[Any]) -> str:
        name = self._unused(f"constant{len(self.constants)}")
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def _unused(self, name: str) -> str:
        """An input has the user's name for it, which may be any."""
        while name in self.taken:
            name += "_"
        return name
