"""A short cut for the commonest Zarr layouts: local chunks or shards with at most one compressor.

Zarr decodes each chunk into a buffer of its own and copies it out on one event loop that all
threads share. Decoding straight into the rows saves that copy, its memory and the wait.
"""

from __future__ import annotations

import io
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numcodecs
import numpy as np

from daskmeans.io.arrays.boxes import Box, extent_of, overlap, touched, within
from daskmeans.io.files import read_into

if TYPE_CHECKING:
    import zarr

_COMPRESSORS = ("zstd", "blosc")  # their frames say all that decoding needs
_MARK = np.frombuffer(bytes.fromhex("9e3779b97f4a7c15f39cc0605cedc834"), np.uint8)
_NOT_STORED = 2**64 - 1  # in a shard's index


@dataclass(frozen=True)
class PlainChunks:
    compressor: str | None
    chunks: tuple[int, ...]
    chunks_per_shard: tuple[int, ...] | None
    fill_value: Any

    @classmethod
    def of(cls, array: zarr.Array, fill_value: Any) -> PlainChunks | None:
        """None if the array has any other layout; Zarr itself then reads it."""
        metadata: dict[str, Any] = array.metadata.to_dict()
        per_shard = None
        if metadata["zarr_format"] == 2:
            plain = metadata["order"] == "C" and not array.filters and array.dtype.isnative
            names = [getattr(codec, "codec_id", "") for codec in array.compressors]
        else:
            codecs = metadata["codecs"]
            if array.shards and len(codecs) == 1:
                sharding = codecs[0]["configuration"]
                usual_index = _after_plain_bytes(sharding["index_codecs"]) == ["crc32c"]
                if not usual_index or sharding["index_location"] != "end":
                    return None
                codecs = sharding["codecs"]
                per_shard = tuple(a // b for a, b in zip(array.shards, array.chunks, strict=True))
            later = _after_plain_bytes(codecs)
            plain, names = later is not None, later or []
        if plain and len(names) <= 1 and all(name in _COMPRESSORS for name in names):
            return cls(names[0] if names else None, array.chunks, per_shard, fill_value)
        return None

    def read(self, path: Path, box: Box, out: np.ndarray) -> None:
        """Fill `out` from one file; `box` counts from the corner of its chunk or shard."""
        scratch = None
        with path.open("rb") as file:
            places = self._places(file)
            for index in touched(box, self.chunks):
                extent = extent_of(index, self.chunks)
                common = overlap(extent, box)
                target = out[within(common, box)]
                offset, length = places[index].tolist()
                if offset == _NOT_STORED:
                    target[...] = self.fill_value
                    continue
                file.seek(offset)
                if common == extent and target.flags.c_contiguous:
                    self._decode(file, length, target)
                else:
                    scratch = np.empty(self.chunks, out.dtype) if scratch is None else scratch
                    self._decode(file, length, scratch)
                    target[...] = scratch[within(common, extent)]

    def _places(self, file: IO[bytes]) -> np.ndarray:
        """The offset and the length of each chunk in the file."""
        size = file.seek(0, io.SEEK_END)
        if self.chunks_per_shard is None:
            return np.array([0, size]).reshape(*(1 for _ in self.chunks), 2)
        index_bytes = 16 * math.prod(self.chunks_per_shard) + 4
        if size < index_bytes:
            raise EOFError("it is truncated")
        file.seek(size - index_bytes)
        index = numcodecs.get_codec({"id": "crc32c"}).decode(file.read())
        return np.frombuffer(index, np.uint64).reshape(*self.chunks_per_shard, 2)

    def _decode(self, file: IO[bytes], length: int, out: np.ndarray) -> None:
        if self.compressor is None:
            if length != out.nbytes:
                raise ValueError(f"a chunk has {length:,} bytes, not {out.nbytes:,}")
            read_into(file, out)
            return
        frame = file.read(length)
        # Blosc believes the length in its header, and would read past the end of a cut frame.
        if self.compressor == "blosc" and length < max(16, int.from_bytes(frame[12:16], "little")):
            raise EOFError("it is truncated")
        codec = numcodecs.get_codec({"id": self.compressor})
        target = out.reshape(-1).view(np.uint8)
        # The codecs do not say how much they wrote, but a short frame leaves this mark in place.
        mark = _MARK[: len(target)]
        target[-len(mark) :] = mark
        codec.decode(frame, target)
        if np.array_equal(target[-len(mark) :], mark) and len(codec.decode(frame)) != len(target):
            raise ValueError("it holds fewer values than a chunk")


def _after_plain_bytes(codecs: list[dict[str, Any]]) -> list[str] | None:
    """The names of the later codecs, if the first lays out values as this machine's memory does."""
    first, *later = codecs
    endian = first.get("configuration", {}).get("endian", sys.byteorder)
    if first["name"] == "bytes" and endian == sys.byteorder:
        return [codec["name"] for codec in later]
    return None
