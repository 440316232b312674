"""Runs of values from the 1-d arrays in an .npz file, in time that does not grow with the offset.

A deflated member can only be decoded from its start. So each process remembers the decoder's
state every few MB, and a read resumes from the nearest state before it.
"""

from __future__ import annotations

import struct
import zipfile
import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any

import numpy as np

from daskmeans.io.arrays.npy import Header, read_header
from daskmeans.io.files import read_into

STRIDE = 16 << 20  # decoded bytes between two remembered states
_READ_BYTES = 256 << 10  # a state holds on to at most this much input, and a 32 KB window
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field


@dataclass(frozen=True)
class Member:
    header: Header
    position: int  # of the member's bytes in the archive
    deflated: bool
    crc: int  # tells this member from others, among the remembered states
    compressed_size: int

    @classmethod
    def of(cls, archive: zipfile.ZipFile, file: IO[bytes], name: str) -> Member:
        info = archive.getinfo(f"{name}.npy")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it has a compression that NumPy does not write")
        with archive.open(info) as member:
            header = read_header(member)
        file.seek(info.header_offset)
        skipped = _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
        deflated = info.compress_type == zipfile.ZIP_DEFLATED
        return cls(header, info.header_offset + skipped, deflated, info.CRC, info.compress_size)

    def read(self, file: IO[bytes], start: int, stop: int) -> np.ndarray:
        values = np.empty(stop - start, self.header.dtype)
        offset = self.header.offset + start * values.itemsize
        if self.deflated:
            self._inflate(file, offset, values.view(np.uint8))
        else:
            file.seek(self.position + offset)
            read_into(file, values)
        return values

    def _inflate(self, file: IO[bytes], offset: int, out: np.ndarray) -> None:
        states = _states(self)
        done = max(known for known in list(states) if known <= offset)
        decoder, position = states[done]
        decoder = decoder.copy()
        end = offset + len(out)
        while done < end:
            file.seek(position)
            compressed = file.read(_READ_BYTES)
            piece = decoder.decompress(compressed, STRIDE - done % STRIDE)
            if not piece and (decoder.eof or not compressed):
                raise EOFError("it is truncated")
            position += len(compressed) - len(decoder.unconsumed_tail)
            first, last = max(done, offset), min(done + len(piece), end)
            if first < last:
                wanted = np.frombuffer(piece, np.uint8)[first - done : last - done]
                out[first - offset : last - offset] = wanted
            done += len(piece)
            if done % STRIDE == 0:
                states.setdefault(done, (decoder.copy(), position))


@lru_cache(maxsize=6)
def _states(member: Member) -> dict[int, tuple[Any, int]]:
    """Decoded offset -> the decoder there, and the position of its next input."""
    return {0: (zlib.decompressobj(-zlib.MAX_WBITS), member.position)}
