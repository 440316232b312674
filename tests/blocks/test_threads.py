import threading
import time

import numpy as np

from daskmeans.blocks.block import Block
from daskmeans.blocks.local import LocalBlocks


def slow_length(block):
    time.sleep(0.005)
    return len(block)


def test_any_number_of_blocks_shares_one_pool():
    before = threading.active_count()
    for count in range(2, 17):
        assert LocalBlocks([Block(np.ones((1, 1)))] * count, 16).reduce(slow_length) == count
    assert threading.active_count() - before <= 16
