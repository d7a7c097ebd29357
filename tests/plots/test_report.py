"""report.html in Chromium, with network access disabled."""

import shutil

import numpy as np
import pytest
from matplotlib import colormaps

import wsnsim
from tests.experiments.helpers import executed_jobs  # noqa: F401
from tests.helpers import get_states, make_network_section, run_quietly
from wsnsim.plots import report

DISABLED_FEATURES = ("gpu", "quic", "background-networking", "component-update", "sync")
MARKUP = "</script><img src=x onerror=alert(1)>{{ 7 * 7 }}"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        flags = [f"--disable-{feature}" for feature in DISABLED_FEATURES]
        with driver.chromium.launch(executable_path=chromium, args=flags) as instance:
            yield instance


@pytest.fixture
def open_report(browser, tmp_path):
    """Yield a function that opens HTML in an empty directory. Any other request or error fails the test."""
    path, errors = tmp_path / "isolated" / "report.html", []
    path.parent.mkdir()
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        for event in ("pageerror", "dialog"):
            page.on(event, errors.append)
        page.on("console", lambda message: message.type != "error" or errors.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or errors.append(request.url))

        def open_page(content):
            path.write_bytes(content)
            page.goto(path.as_uri())
            return page

        yield open_page
    assert not errors


def select_frame(page, frame):
    page.locator("#frame").fill(str(frame))


def get_sensor_label(page, sensor):
    x, y = page.evaluate(f"sensorPositions[{sensor}].map((pixels) => pixels * canvas.clientWidth / CANVAS_SIZE_PX)")
    page.locator("canvas").hover(position={"x": x, "y": y})
    return page.inner_text("#sensor")


def get_sensor_color(page, sensor):
    return page.evaluate(f"[...context.getImageData(...sensorPositions[{sensor}], 1, 1).data]")[:3]


def get_image_widths(page):
    return page.evaluate("[...document.images].map((image) => image.naturalWidth)")


def test_the_slider_replays_the_recorded_states(open_report, tmp_path):
    scenario = {"network": make_network_section("line", 3), "data": {"kind": "values", "values": [0, 3, 9]}}
    result = wsnsim.run(scenario | {"protocol": "average"}, tmp_path / "o")
    page = open_report((tmp_path / "o" / "report.html").read_bytes())
    assert get_image_widths(page) == [1050] * len(list((tmp_path / "o" / "plots").iterdir()))
    assert "network.kind\tline" in page.get_by_label("Settings").inner_text()
    assert f"rounds\t{result.summary['rounds']}" in page.get_by_label("Summary").inner_text()
    for frame in (0, 1, 5, result.summary["rounds"]):
        select_frame(page, frame)
        assert page.inner_text("#time").startswith(f"round {frame} of")
        for sensor, state in enumerate(get_states(result)[frame, :, 0]):
            assert float(get_sensor_label(page, sensor).split(": ")[1]) == pytest.approx(state, abs=2e-3)
            expected = colormaps["viridis"](state / 9, bytes=True)[:3]
            np.testing.assert_allclose(get_sensor_color(page, sensor), expected, atol=8)
    select_frame(page, 0)
    page.click("#play")
    page.locator("#time", has_not_text="round 0 of").wait_for()
    assert page.inner_text("#play") == "Pause"


def test_dead_sensors_missing_values_and_escaping(open_report):
    def exchange_values(sensor):
        for _ in range(4):
            yield from sensor.exchange(None if sensor.id == "c" else 1.0)

    network = {"kind": "edges", "edges": [[MARKUP, "b"], ["b", "c"]]}
    result = run_quietly(network, exchange_values, name=MARKUP, failures=[{"sensor": "b", "at_round": 3}])
    page = open_report(report.render_report(result, []))
    assert page.inner_text("h1") == MARKUP
    assert "layout computed from the links" in page.inner_text("#replay")
    select_frame(page, 2)
    labels = [get_sensor_label(page, sensor) for sensor in range(3)]
    assert labels == [f"Sensor {MARKUP}: 1", "Sensor b: 1", "Sensor c: no value"]
    select_frame(page, 3)
    assert get_sensor_label(page, 1) == "Sensor b: failed"
    assert get_image_widths(page) == []


def test_a_centralized_run_is_replayed_by_step(open_report):
    result = run_quietly(
        make_network_section("line", 4), {"kind": "hk", "epsilon": 3, "method": "centralized"}, [0, 2, 4, 20]
    )
    page = open_report(report.render_report(result, []))
    select_frame(page, 1)
    assert page.inner_text("#time").startswith("step 1 of")
    assert [get_sensor_label(page, sensor) for sensor in (0, 3)] == ["Sensor 0: 1", "Sensor 3: 20"]


def test_the_report_of_a_large_run_has_bounded_size(open_report):
    content = report.render_report(run_quietly(make_network_section("grid", 100_000), consensus={"rounds": 19}), [])
    assert len(content) < 1e6
    page = open_report(content)
    assert "A sample of 3,000 of 100,000 sensors" in page.inner_text("#replay")
    assert page.get_by_label("Sensors", exact=True).locator("tbody tr").count() == 200


@pytest.mark.usefixtures("executed_jobs")
def test_a_sweep_report_lists_its_points_and_failures(open_report, tmp_path):
    scenario = {"network": make_network_section("geometric", 9, radius=1), "protocol": "average"}
    with pytest.warns(wsnsim.FailedRunsWarning):
        wsnsim.sweep(scenario, tmp_path / "o", vary={"network.radius": [0, 2]}, replicates=2)
    page = open_report((tmp_path / "o" / "report.html").read_bytes())
    assert page.inner_text(".warning") == "2 of 4 runs failed."
    rows = page.get_by_label("Points").locator("tbody tr").all_inner_texts()
    assert [row.split("\t")[:3] for row in rows] == [["0", "2", "2"], ["2", "2", "0"]]
    assert "9 components" in page.get_by_label("Runs that failed").inner_text()
    # With one successful point, every metric is constant and has no figure.
    assert page.locator("figcaption").all_inner_texts() == ["curves", "cost"]
    assert get_image_widths(page) == [1050] * 2
