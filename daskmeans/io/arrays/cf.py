"""Missing and packed values, as the CF conventions describe them or a user names them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskmeans.errors import InputError

_MARKERS = ("_FillValue", "missing_value", "nodata")
_FACTORS = {"scale_factor": 1, "add_offset": 0}  # and the values at which they change nothing


@dataclass(frozen=True)
class Decoder:
    """Gives the real values of an array, with NaN where they are missing."""

    markers: tuple[float, ...]  # as they are stored
    packing: Mapping[str, Any]
    na_values: tuple[float, ...]  # as they are once decoded

    @classmethod
    def of(cls, attrs: Mapping[str, Any], na_values: Sequence[str] = ()) -> Decoder:
        given = (np.ravel(attrs[key]).tolist() for key in _MARKERS if attrs.get(key) is not None)
        markers = [float(m) if isinstance(m, str) else m for some in given for m in some]
        # As Python's floats, so that the values are float64 whatever the attributes' type.
        factors = {k: np.asarray(attrs[k], float).item() for k in _FACTORS if k in attrs}
        packing = {key: value for key, value in factors.items() if value != _FACTORS[key]}
        if "_Unsigned" in attrs:
            packing["_Unsigned"] = str(attrs["_Unsigned"]).lower()
        try:
            named = tuple(map(float, na_values))
        except ValueError:
            message = f"na_values= must be numbers for an array, got {list(na_values)}"
            raise InputError(message) from None
        return cls(tuple(marker for marker in markers if marker == marker), packing, named)

    def dtype(self, stored: np.dtype) -> np.dtype:
        return self(np.zeros(1, stored)).dtype

    def __call__(self, values: Any) -> Any:
        """`values` is a NumPy or Dask array, and is left as it is."""
        if not (self.markers or self.packing or self.na_values):
            return values
        if not isinstance(values, np.ndarray):
            return values.map_blocks(self, dtype=self.dtype(values.dtype))
        missing = [values == marker for marker in (*self.markers[1:], *self.na_values)]
        if self.markers or self.packing:
            import xarray as xr

            # xarray takes one marker without a warning.
            attrs = {**self.packing, **({"_FillValue": self.markers[0]} if self.markers else {})}
            decoded = xr.decode_cf(xr.Dataset({"values": ("cell", values.ravel(), attrs)}))
            values = decoded["values"].to_numpy().reshape(values.shape)
        if missing:
            missing += [values == marker for marker in self.na_values]
            values = values.astype(np.result_type(values.dtype, np.float32))
            values[np.any(missing, axis=0)] = np.nan
        return values
