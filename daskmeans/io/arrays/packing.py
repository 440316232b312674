"""The CF conventions by which xarray stores missing values and packs floats into integers.

Written out here, because a plain Zarr array must read right without xarray installed.
"""

from __future__ import annotations

import base64
import struct
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import zarr


@dataclass(frozen=True)
class Packing:
    stored: np.dtype  # with the sign that the "_Unsigned" attribute gives it
    missing: np.ndarray
    scale: float
    offset: float

    @classmethod
    def of(cls, array: zarr.Array, dtype: np.dtype) -> Packing:
        attrs: dict[str, Any] = array.attrs.asdict()
        markers = [attrs.get("_FillValue"), *np.ravel(attrs.get("missing_value", [])).tolist()]
        # In format 2, xarray keeps _FillValue as the array's own fill value.
        if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attrs:
            markers.append(array.metadata.fill_value)
        numbers = [_number(marker) for marker in markers if marker is not None]
        stored = dtype
        if dtype.kind in "iu":
            if sign := {"true": "u", "false": "i"}.get(str(attrs.get("_Unsigned")).lower()):
                stored = np.dtype(f"{sign}{dtype.itemsize}")
            lowest = min(np.iinfo(dtype).min, np.iinfo(stored).min)
            highest = max(np.iinfo(dtype).max, np.iinfo(stored).max)
            numbers = [n for n in numbers if lowest <= n <= highest and n == int(n)]
        missing = [np.array(n).astype(stored) for n in numbers if n == n and dtype.kind != "b"]
        scale = np.asarray(attrs.get("scale_factor", 1)).item()
        offset = np.asarray(attrs.get("add_offset", 0)).item()
        return cls(stored, np.unique(np.array(missing, stored)), float(scale), float(offset))

    @property
    def dtype(self) -> np.dtype:
        if (self.scale, self.offset) != (1, 0):
            return np.dtype(np.float64)
        return np.result_type(self.stored, np.float32) if len(self.missing) else self.stored

    def unpack(self, raw: np.ndarray) -> np.ndarray:
        """The real values, with NaN where they are missing. May overwrite `raw`."""
        raw = raw.view(self.stored)
        values = raw.astype(self.dtype, copy=False)
        for marker in self.missing:
            values[raw == marker] = np.nan
        if self.scale != 1:
            values *= self.scale
        if self.offset != 0:
            values += self.offset
        return values


def _number(marker: Any) -> Any:
    if not isinstance(marker, str):
        return marker
    if marker.endswith("="):  # in format 3, xarray writes a float as its 8 bytes, in base 64
        return struct.unpack("<d", base64.standard_b64decode(marker))[0]
    return float(marker)
