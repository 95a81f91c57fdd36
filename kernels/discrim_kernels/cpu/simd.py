"""A vector type for numba, as wide as the host's registers.

numba vectorizes simple loops by itself but cannot keep a tile of a matrix product in registers.
A `Vector` spans one or more registers, takes `+ - * /`, and mixes with scalars.
Memory is reached through plain pointers; `at(pointer, i)` is C's `pointer + i`.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features

Pointer = Any
Lanes = Any  # a Vector value, inside compiled code

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
# Four accumulators of this many registers, and their operands, fill the register file:
# 32 registers with AVX-512 or NEON, otherwise 16.
WIDEST = 4 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 3

_INT32 = ir.IntType(32)


class Vector(types.Type):
    """Held as separate registers: LLVM spills one long vector unless it is a power of two."""

    def __init__(self, element: Any, registers: int = 1) -> None:
        self.element, self.registers = element, registers
        self.width = REGISTER_BYTES * 8 // element.bitwidth
        super().__init__(f"Vector({element}, {registers})")

    @property
    def register(self) -> Any:
        scalar = ir.FloatType() if self.element.bitwidth == 32 else ir.DoubleType()
        return ir.VectorType(scalar, self.width)


class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(vector.register, vector.registers))


extending.register_model(Vector)(_VectorModel)


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = extending.intrinsic(prefer_literal=False)(definition)
    return compiled


def _indices(values: Iterable[int]) -> Any:
    indices = list(values)
    return ir.Constant(ir.VectorType(_INT32, len(indices)), indices)


def _splat(builder: Any, scalar: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, width), None)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(first, empty, _indices([0] * width))


def _places(builder: Any, pointer: Any, offset: Any, vector: Vector) -> list[Any]:
    """Where each register of a vector at `pointer + offset` lies."""
    first = builder.bitcast(builder.gep(pointer, [offset]), vector.register.as_pointer())
    return [builder.gep(first, [_INT32(i)]) for i in range(vector.registers)]


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _by_register(build: Callable[..., Any]) -> Callable[..., Any]:
    """Code that applies `build` register by register, with scalars repeated in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, operands = signature.return_type, []
        for kind, value in zip(signature.args, values, strict=True):
            if isinstance(kind, Vector):
                operands.append(cgutils.unpack_tuple(builder, value))
            else:
                scalar = context.cast(builder, value, kind, vector.element)
                operands.append([_splat(builder, scalar, vector.width)] * vector.registers)
        results = [build(builder, *registers) for registers in zip(*operands, strict=True)]
        return cgutils.pack_array(builder, results)

    return generate


def _define_operator(python: Any, instruction: str) -> None:
    def build(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=("contract",))  # allows FMA

    extending.type_callable(python)(lambda context: lambda a, b: _vector_among(a, b))
    for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        extending.lower_builtin(python, *pair)(_by_register(build))


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@_intrinsic
def address(typing: Any, array: Any) -> Any:
    """A pointer to the first element of an array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), generate


@_intrinsic
def at(typing: Any, pointer: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], [values[1]])

    return pointer(pointer, types.intp), generate


def _constant(value: int, *arguments: Any) -> Any:
    return types.intp(*arguments), lambda context, *_: context.get_constant(types.intp, value)


@_intrinsic
def lanes(typing: Any, of: Any) -> Any:
    """The length of a vector, or how many of a pointer's elements fill one register."""
    vector = of if isinstance(of, Vector) else Vector(of.dtype)
    return _constant(vector.width * vector.registers, of)


@_intrinsic
def element_bytes(typing: Any, pointer: Any) -> Any:
    return _constant(pointer.dtype.bitwidth // 8, pointer)


@_intrinsic
def zeros(typing: Any, pointer: Any, registers: Any) -> Any:
    """A vector of the pointer's element type. The number of registers must be a constant."""
    if not isinstance(registers, types.IntegerLiteral):
        return None
    vector = Vector(pointer.dtype, registers.literal_value)
    return vector(pointer, registers), lambda context, *_: context.get_constant_null(vector)


@_intrinsic
def load(typing: Any, pointer: Any, offset: Any, like: Any) -> Any:
    """A vector of the same type as `like`, from `pointer[offset:]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _places(builder, values[0], values[1], like)
        return cgutils.pack_array(builder, [builder.load(place, align=1) for place in places])

    return like(pointer, types.intp, like), generate


@_intrinsic
def store(typing: Any, pointer: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for i, place in enumerate(_places(builder, values[0], values[1], vector)):
            builder.store(builder.extract_value(values[2], i), place, align=1)

    return types.void(pointer, types.intp, vector), generate


def _masked_load(builder: Any, pointer: Any, offset: Any, count: Any, vector: Vector) -> Any:
    limit = _splat(builder, builder.trunc(count, _INT32), vector.width)
    mask = builder.icmp_signed("<", _indices(range(vector.width)), limit)
    kind, (place,) = vector.register, _places(builder, pointer, offset, vector)
    name = f"llvm.masked.load.v{vector.width}{kind.element.intrinsic_name}.p0"
    return _call(builder, name, kind, place, _INT32(1), mask, ir.Constant(kind, None))


@_intrinsic
def load_first(typing: Any, pointer: Any, offset: Any, count: Any) -> Any:
    """One register from `pointer[offset : offset + count]`, then zeros. Reads nothing beyond."""
    vector = Vector(pointer.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, offset, count = values
        return cgutils.pack_array(builder, [_masked_load(builder, pointer, offset, count, vector)])

    return vector(pointer, types.intp, types.intp), generate


@_intrinsic
def widen(typing: Any, vector: Any) -> Any:
    """The same lanes in float64."""
    wide = Vector(types.float64, vector.registers * 64 // vector.element.bitwidth)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if vector == wide:
            return values[0]
        halves = [
            builder.shuffle_vector(register, register, _indices(range(start, start + wide.width)))
            for register in cgutils.unpack_tuple(builder, values[0])
            for start in (0, wide.width)
        ]
        return cgutils.pack_array(builder, [builder.fpext(half, wide.register) for half in halves])

    return wide(vector), generate


@_intrinsic
def where_greater(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then if left > right else otherwise`, in each lane."""

    def build(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", left, right), then, otherwise)

    return _vector_among(left, right)(left, right, then, otherwise), _by_register(build)


@_intrinsic
def not_below(typing: Any, vector: Any, low: Any) -> Any:
    """An integer with a bit set for each lane that is not below `low`. NaN sets its bit."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(64)
        limit = _splat(builder, context.cast(builder, values[1], low, vector.element), vector.width)
        bits = word(0)
        for i, register in enumerate(cgutils.unpack_tuple(builder, values[0])):
            flags = builder.fcmp_unordered(">=", register, limit)
            part = builder.zext(builder.bitcast(flags, ir.IntType(vector.width)), word)
            bits = builder.or_(bits, builder.shl(part, word(i * vector.width)))
        return bits

    return types.int64(vector, low), generate


@_intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@_intrinsic
def low_bits_as_exponent(typing: Any, vector: Any) -> Any:
    """Shift each lane's lowest bits into its exponent field, which makes a power of two."""
    bits = vector.element.bitwidth
    integers = ir.VectorType(ir.IntType(bits), vector.width)
    fraction_bits = ir.Constant(integers, [23 if bits == 32 else 52] * vector.width)

    def build(builder: Any, value: Any) -> Any:
        shifted = builder.shl(builder.bitcast(value, integers), fraction_bits)
        return builder.bitcast(shifted, value.type)

    return vector(vector), _by_register(build)


@_intrinsic
def transpose_square(
    typing: Any, source: Any, stride: Any, rows: Any, columns: Any, target: Any, pitch: Any
) -> Any:
    """`target[j * pitch + i] = source[i * stride + j]` on a square one register wide.

    Only `rows` by `columns` of the source are read, but the whole square is written.
    """
    vector = Vector(source.dtype)
    width = vector.width

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, stride, rows, columns, target, pitch = values
        index, square = stride.type, []
        for i in range(width):
            row = builder.select(builder.icmp_signed("<", index(i), rows), index(i), index(0))
            square.append(_masked_load(builder, source, builder.mul(row, stride), columns, vector))
        half = width // 2
        while half:  # swap the off-diagonal blocks, at every scale
            low = _indices(width + j - half if j & half else j for j in range(width))
            high = _indices(width + j if j & half else j + half for j in range(width))
            for i in range(width):
                if not i & half:
                    pair = square[i], square[i + half]
                    square[i] = builder.shuffle_vector(*pair, low)
                    square[i + half] = builder.shuffle_vector(*pair, high)
            half //= 2
        for j in range(width):
            (place,) = _places(builder, target, builder.mul(index(j), pitch), vector)
            builder.store(square[j], place, align=1)

    return types.void(source, types.intp, types.intp, types.intp, target, types.intp), generate


@_intrinsic
def prefetch(typing: Any, pointer: Any, offset: Any, like: Any) -> Any:
    """Prefetch the memory that `load` would read. Any address is harmless."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        read, every_level, data = _INT32(0), _INT32(3), _INT32(1)
        for place in _places(builder, values[0], values[1], like)[:: 64 // REGISTER_BYTES]:
            line = builder.bitcast(place, cgutils.voidptr_t)
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, read, every_level, data)

    return types.void(pointer, types.intp, like), generate
