"""Bundles of named arrays, which a kernel takes as one pointer.

Numba passes a tuple of arrays by value, seven words for each. With fifty arrays that made every
call dear, and was most of what there was to compile.
"""

import dataclasses
from functools import cache
from typing import Any, Self, dataclass_transform

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import extending, types
from numpy.typing import DTypeLike

_WORD = ir.IntType(64)


def array(dtype: DTypeLike, dimensions: int = 1) -> Any:
    """Declares a field of a bundle."""
    return dataclasses.field(metadata={"form": (np.dtype(dtype), dimensions)})


class _Pointer(types.Type):  # type: ignore[misc]
    """A bundle's type in numba. It points to each array's address and shape, a word for each."""

    def __init__(self, bundle: type["Bundle"]) -> None:
        super().__init__(bundle.__name__)
        self.words = 0
        # Each array's type, and its first word.
        self.arrays: dict[str, tuple[Any, int]] = {}
        for name, (dtype, dimensions) in bundle.forms.items():
            self.arrays[name] = types.Array(numba.from_dtype(dtype), dimensions, "C"), self.words
            self.words += 1 + dimensions


@dataclass_transform(frozen_default=True, field_specifiers=(array,))
class Bundle:
    """The base of frozen dataclasses whose fields are all declared with `array`."""

    forms: dict[str, tuple[np.dtype[Any], int]]
    _numba_type_: _Pointer

    def __init_subclass__(cls) -> None:
        made: Any = dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        cls.forms = {field.name: field.metadata["form"] for field in dataclasses.fields(made)}
        cls._numba_type_ = _Pointer(cls)
        for name in cls.forms:
            _define_field(name)

    def __post_init__(self) -> None:
        words = []
        for name, form in self.forms.items():
            each = getattr(self, name)
            if (each.dtype, each.ndim) != form or not each.flags.c_contiguous:
                raise TypeError(f"{name} is not a contiguous array of the form {form}")
            words += [each.ctypes.data, *each.shape]
        table = np.array(words, np.int64)
        vars(self).update(_table=table, _address=table.ctypes.data)

    @classmethod
    def empty(cls) -> Self:
        """Returns a bundle whose arrays have no elements."""
        return cls(**{name: np.zeros((0,) * n, dtype) for name, (dtype, n) in cls.forms.items()})

    def replace(self, **arrays: Any) -> Self:
        """Returns a bundle with these arrays, which shares the others with this one."""
        return type(self)(**{name: getattr(self, name) for name in self.forms} | arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy must point to its own arrays.
        return type(self), tuple(getattr(self, name) for name in self.forms)


@extending.register_model(_Pointer)
class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pointer: _Pointer) -> None:
        super().__init__(manager, pointer, _WORD.as_pointer())

    def from_argument(self, builder: Any, value: Any) -> Any:
        # This lets a read that is under a condition be lifted out of its loop.
        if isinstance(value, ir.Argument):
            value.attributes.dereferenceable, value.attributes.align = 8 * self.fe_type.words, 8
        return value


@extending.unbox(_Pointer)  # type: ignore[untyped-decorator]
def _unbox(pointer: _Pointer, bundle: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(bundle, "_address")
    value = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return extending.NativeValue(value)


@cache
def _define_field(name: str) -> None:
    """Lets kernels read the array of this name from any bundle that has one."""

    @extending.overload_attribute(_Pointer, name, strict=False)  # type: ignore[untyped-decorator]
    def _field(pointer: _Pointer) -> Any:
        if name not in pointer.arrays:
            return None
        read = _reader(*pointer.arrays[name])
        return lambda pointer: read(pointer)


def _reader(kind: Any, first: int) -> Any:
    """Returns an intrinsic that makes an array of this type from a bundle's words."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def word(at: int, of: Any) -> Any:
            place = builder.gep(arguments[0], [_WORD(first + at)], inbounds=True)
            value = builder.load(builder.bitcast(place, of.as_pointer()))
            # No store changes it, so a loop need not read it again.
            value.set_metadata("invariant.load", builder.module.add_metadata([]))
            return value

        made = context.make_helper(builder, kind)
        made.data = word(0, made.data.type)
        made.itemsize = _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        made.nitems = _WORD(1)
        for axis in reversed(range(kind.ndim)):
            length = word(1 + axis, _WORD)
            stride = builder.mul(made.nitems, made.itemsize, flags=["nsw"])
            made.shape = builder.insert_value(made.shape, length, axis)
            made.strides = builder.insert_value(made.strides, stride, axis)
            made.nitems = builder.mul(made.nitems, length, flags=["nsw"])
        return made._getvalue()

    return extending.intrinsic(lambda context, pointer: (kind(pointer), generate))
