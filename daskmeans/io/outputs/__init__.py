"""The outputs of a job: checked before the work starts, and published whole or not at all."""

from daskmeans.io.outputs.labels import LabelBatch, check_labels_path, write_labels
from daskmeans.io.outputs.transaction import Outputs

__all__ = ["LabelBatch", "Outputs", "check_labels_path", "write_labels"]
