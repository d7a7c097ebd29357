"""`engine: events` / the compiled path, on all 144,000 rounds of the HK paper's Fig. 7"""

from benchmarks.measure import format_ratio, measure_medians, prepare_run
from wsnsim.scenario import bundled


def generate_rows():
    scenario = bundled.get_directory() / "hk-fig7.yaml"
    _, compiled = prepare_run(scenario)
    _, events = prepare_run(scenario, {"engine": "events"})
    compiled()
    prepare_run(scenario, {"engine": "events", "protocol.steps": 0})[1]()
    yield format_ratio("hk-fig7.yaml", *measure_medians(events, repeats=1), *measure_medians(compiled), target=10)
