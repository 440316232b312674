"""A short cut for the commonest Zarr layout: local chunk files with at most one compressor.

Zarr decodes each chunk into a buffer of its own and copies it out on one event loop that all
threads share. Decoding straight into the rows saves that copy, its memory and the wait.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numcodecs
import numpy as np

from daskmeans.io.arrays.files import read_into

if TYPE_CHECKING:
    import zarr

_COMPRESSORS = ("zstd", "blosc")  # their frames say all that decoding needs
_SENTINEL = np.frombuffer(bytes.fromhex("9e3779b97f4a7c15f39cc0605cedc834"), np.uint8)


@dataclass(frozen=True)
class PlainChunks:
    compressor: str | None

    @classmethod
    def of(cls, array: zarr.Array) -> PlainChunks | None:
        """None if the array has any other layout; Zarr itself then reads it."""
        metadata: dict[str, Any] = array.metadata.to_dict()
        if metadata["zarr_format"] == 2:
            plain = metadata["order"] == "C" and not array.filters and array.dtype.isnative
            names = [getattr(codec, "codec_id", "") for codec in array.compressors]
        else:
            first, *others = metadata["codecs"]
            endian = first.get("configuration", {}).get("endian", sys.byteorder)
            plain = first["name"] == "bytes" and endian == sys.byteorder
            names = [codec["name"] for codec in others]
        if plain and len(names) <= 1 and all(name in _COMPRESSORS for name in names):
            return cls(names[0] if names else None)
        return None

    def decode(self, path: Path, out: np.ndarray) -> None:
        """Fill `out`, which is C-contiguous and of a whole chunk's shape."""
        if self.compressor is None:
            with path.open("rb") as file:
                read_into(file, out)
                if file.read(1):
                    raise ValueError("it is longer than a chunk")
            return
        frame = path.read_bytes()
        # Blosc believes the length in its header, and would read past the end of a cut frame.
        if self.compressor == "blosc" and int.from_bytes(frame[12:16], "little") != len(frame):
            raise EOFError("it is truncated")
        codec = numcodecs.get_codec({"id": self.compressor})
        target = out.reshape(-1).view(np.uint8)
        # The codecs do not say how much they wrote, but a short frame leaves this mark in place.
        mark = _SENTINEL[: len(target)]
        target[-len(mark) :] = mark
        codec.decode(frame, target)
        if np.array_equal(target[-len(mark) :], mark) and len(codec.decode(frame)) != len(target):
            raise ValueError("it is shorter than a chunk")
