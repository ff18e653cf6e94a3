"""Plain data and arrays as bytes, and digests of them. Unpacking runs no code.

Stores hold this form, so it must stay readable: MessagePack, with each array as extension 1
around [dtype, shape, bytes].
"""

import hashlib
import json
from dataclasses import dataclass, fields
from typing import Any, Self

import msgpack
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

_ARRAY = 1


def pack(value: Any) -> bytes:
    return bytes(msgpack.packb(value, default=_pack_numpy))


def unpack(data: bytes) -> Any:
    """The arrays in the result are read-only."""
    return msgpack.unpackb(data, ext_hook=_unpack_array)


@dataclass(frozen=True, eq=False)
class Packable:
    """A dataclass whose fields are packed by name."""

    def packed(self) -> bytes:
        return pack({field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def unpacked(cls, data: bytes) -> Self:
        return cls(**unpack(data))


def digest(*parts: Any) -> bytes:
    """16 bytes that stand for these values, whatever the order of their mappings."""
    text = json.dumps(parts, sort_keys=True, default=_by_content)
    return hashlib.sha256(text.encode()).digest()[:16]


def _pack_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        raise TypeError(f"{type(value).__name__} is not plain data")
    return msgpack.ExtType(
        _ARRAY, pack([dtype_to_descr(value.dtype), value.shape, value.tobytes()])
    )


def _unpack_array(_code: int, data: bytes) -> Any:
    dtype, shape, raw = msgpack.unpackb(data)
    return np.frombuffer(raw, descr_to_dtype(dtype)).reshape(shape)


def _by_content(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.hex()
    array = np.ascontiguousarray(value)
    return [array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
