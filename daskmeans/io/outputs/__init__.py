"""The outputs of a job: checked before the work starts, and published whole or not at all."""

from daskmeans.io.outputs.labels import (
    LabelBatch,
    Origin,
    check_labels_path,
    is_folder,
    write_labels,
    write_no_labels,
)
from daskmeans.io.outputs.transaction import Outputs

__all__ = [
    "LabelBatch",
    "Origin",
    "Outputs",
    "check_labels_path",
    "is_folder",
    "write_labels",
    "write_no_labels",
]
