import base64
import re
from xml.etree import ElementTree

import numpy as np
from matplotlib.figure import Figure

from daskmeans.report import charts
from daskmeans.report.page import Page, Section, render


def test_a_tree_puts_siblings_side_by_side_at_the_height_of_their_cost():
    ax = Figure().subplots()
    parent, cluster = np.array([-1, 0, 0, 1, 1]), np.array([-1, -1, 0, 2, 1])
    charts.tree(ax, parent, cluster, np.array([9, 5, 4, 2, 3]), np.array([50.0, 20, 4, 1, 2]))
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["2 (2)", "1 (3)", "0 (4)"]
    assert ax.collections[1].get_offsets().tolist() == [[0, 1], [1, 2], [2, 4]]
    assert ax.collections[0].get_segments()[0].tolist() == [[0.5, 20], [0.5, 50], [1.25, 50]]


def test_the_elbow_marks_the_chosen_k():
    ax = Figure().subplots()
    charts.elbow(ax, [2, 3, 4], [9.0, 2.0, 1.5], best_k=3)
    assert ax.lines[0].get_xydata().tolist() == [[2, 9], [3, 2], [4, 1.5]]
    assert ax.lines[1].get_xdata() == [3, 3]


def test_users_text_stays_text_on_the_page_and_in_its_charts():
    names = ["<script>alert(1)</script>", r"$ in, \frac $ out", "売上", "a\x00b"]

    def draw(ax):
        charts.profiles(ax, np.eye(4), names, "unit")

    section = Section(names[0], names[0], draw, facts=[names[:1] * 2], header=names, rows=[names])
    page = render(Page(names[0], names[0], names, names, [], [section], []))
    assert "<script" not in page
    assert page.count("&lt;script&gt;") == 12
    assert page == render(Page(names[0], names[0], names, names, [], [section], []))

    (picture,) = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    texts = set(ElementTree.fromstring(base64.b64decode(picture)).itertext())
    assert {*names[:3], "a b"} <= texts
