"""`result.plot`, and the HTML summary of a result."""

import io
import pickle
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

import wsnsim
from tests.plots.helpers import find_artists
from wsnsim import plots
from wsnsim.cli.console import format_summary

FORMAT_1 = Path(__file__).parents[1] / "formats" / "1"


@pytest.fixture(scope="module")
def result():
    network = {"kind": "ring", "sensors": 6}
    return wsnsim.run({"name": "<b>&", "network": network, "radio": {"loss": 0.1}, "protocol": "average"})


def test_options_replace_labels_title_legend_and_footnote(result):
    figure = result.plot("losses", title="T", ylabel="Y", notes="N", figsize=(5, 4))
    assert (figure.get_suptitle(), figure.get_supxlabel(), *figure.get_size_inches()) == ("T", "N", 5, 4)
    assert [ax.get_ylabel() for ax in figure.axes] == ["Y", "Y"]
    assert result.plot("losses").get_supxlabel()
    assert not result.plot("losses", notes=False).get_supxlabel()
    assert not result.plot("energy", legend=False).legends


def test_title_is_above_the_legend_and_inside_the_figure(result):
    figure = result.plot("energy", title="A title")
    (title,) = figure.findobj(lambda artist: isinstance(artist, Text) and artist.get_text() == "A title")
    assert figure.legends[0].texts[0].get_window_extent().y1 <= title.get_window_extent().y0
    assert title.get_window_extent().y1 <= figure.bbox.y1


def test_one_panel_is_drawn_into_the_given_axes_only(result):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    settings = dict(matplotlib.rcParams)
    assert result.plot("losses", left, panel="b", title="T", xlabel="X", notes="N") is figure
    assert figure.axes == [left, right]
    assert find_artists(left, "lost")
    assert (left.get_title(), left.get_xlabel(), find_artists(left, "footnote")[0].get_text()) == ("T", "X", "N")
    assert (right.has_data(), figure.texts, figure.legends) == (False, [], [])
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize("directory", ["hk", "ensemble"])
def test_every_plot_of_format_1_draws_into_axes(directory):
    stored, drawn_count = wsnsim.load(FORMAT_1 / directory), 0
    for name, build_figure in plots._get_figure_builders(stored).items():
        if build_figure() is not None:
            stored.plot(name, ax := Figure().subplots())
            assert ax.has_data(), name
            drawn_count += 1
    assert drawn_count >= 4


def test_figure_displays_and_embeds_truetype_without_pyplot(result):
    figure = result.plot("convergence", panel=0)
    assert Image.open(io.BytesIO(figure._repr_png_()[0])).format == "PNG"
    figure.savefig(buffer := io.BytesIO(), format="pdf")
    assert b"/Type3" not in buffer.getvalue()
    assert pickle.loads(pickle.dumps(figure)).axes[0].get_xlabel() == "round"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("netwrk", {}, "unknown plot 'netwrk'.*network"),
        ("network", {"titel": ""}, "unknown option 'titel'.*title"),
        ("network", {"xlim": 3}, "xlim=3"),
        ("network", {"ax": [1]}, "one Matplotlib Axes, not list"),
        ("network", {"ax": Figure().add_subplot(projection="polar")}, "projection='rectilinear'"),
        ("network", {"ax": Figure().add_subplot(), "figsize": (1, 1)}, "figsize cannot be combined"),
        ("losses", {"panel": "c"}, "the panels a, b"),
        ("clusters", {}, "does not apply"),
    ],
)
def test_bad_arguments_are_rejected(result, name, options, message):
    with pytest.raises(wsnsim.InputError, match=message):
        result.plot(name, **options)


def test_summaries_escape_text_and_list_assumptions(result):
    page = BeautifulSoup(result._repr_html_(), "html.parser")
    assert (page.strong.text, page.b) == ("<b>&", None)
    rows = dict([cell.text for cell in row("td")] for row in page("tr"))
    assert rows["sensors"] == "6"
    assert "weights" in rows["assumptions"].split(", ")
    assert dict(format_summary(result))["assumptions"] == rows["assumptions"]


def test_result_plots_when_only_its_own_module_was_imported():
    code = f"""from pathlib import Path; from wsnsim.results.files import load_result
print(load_result(Path({str(FORMAT_1 / "hk")!r}))._repr_html_())"""
    assert "<table>" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
