"""a peer / `sensor.iterate`, for decentralized gradient descent with the radio, accounting and default recording

Times are nanoseconds per sensor and round. The ratio in brackets is against the complete run, which also starts and
terminates the sensors. JAX is compared if it is installed. The peers lose whole messages, which is less work than
losing each frame separately, as wsnsim and `NumPy by frame` do.
"""

import importlib.util
import os
import statistics
from functools import partial

import numpy as np
from scipy import sparse

import wsnsim
from benchmarks.averaging import LOSS
from benchmarks.measure import format_target, measure_medians, measure_round_loop_s, prepare_run
from wsnsim.radio.frames import VectorFraming

SAMPLE_COUNT, STEP_SIZE = 4, 0.005
ROUNDS_BY_SENSOR_COUNT = {50: 20_000, 1_000: 3_000, 10_000: 1_000}
WIDTHS = 2, 8, 64
PEER_FRACTION = 10
"""A peer's rounds all cost the same, so it runs this many times fewer."""


def apply_loop_step(state, mixed, matrix, target, step_size):
    for column in range(len(state)):
        state[column] = mixed[column]
    for row in range(len(target)):
        residual = -target[row]
        for column in range(len(state)):
            residual += matrix[row, column] * mixed[column]
        for column in range(len(state)):
            state[column] -= step_size * residual * matrix[row, column]


def apply_expression_step(state, mixed, matrix, target, step_size):
    state[:] = mixed - step_size * matrix.T @ (matrix @ mixed - target)


def draw_problem(rng, width, *leading_shape):
    return rng.normal(size=(*leading_shape, SAMPLE_COUNT, width)), rng.normal(size=(*leading_shape, SAMPLE_COUNT))


@wsnsim.protocol("benchmark_descent")
def descend(sensor, form: str, width: int, round_count: int):
    state, args = np.zeros(width), (*draw_problem(sensor.rng, width), STEP_SIZE)
    if form != "exchange":
        step = apply_loop_step if form == "loops" else apply_expression_step
        state = yield from sensor.iterate(step, state, round_count, args)
        return float(state[0])
    for _ in range(round_count):
        received = yield from sensor.exchange(state)
        mixed = state + sum(sensor.weights[sender] * (value - state) for sender, value in received.items())
        apply_expression_step(state, mixed, *args)
    return float(state[0])


def prepare_descent(sensor_count, loss, form, width, round_count):
    """Return the setup and the job of gradient descent on a geometric network of mean degree 12."""
    network = {"kind": "geometric", "sensors": sensor_count, "degree": 12, "disconnected": "keep"}
    protocol = {"kind": "benchmark_descent", "form": form, "width": width, "round_count": round_count}
    return prepare_run({"network": network, "radio": {"loss": loss}, "protocol": protocol})


def order_links(setup):
    """Return the matrix of the link weights of `setup`, with neighbors close together in memory."""
    links = setup.network.to_matrix(setup.plan.link_weights.copy())
    order = sparse.csgraph.reverse_cuthill_mckee(links, True)
    return links[order][:, order].sorted_indices()


def build_numpy_job(links, loss, width, round_count, frame_count=1):
    """Return a job that runs the descent with `einsum` and CSR products, with losses for each of `frame_count`."""
    rng, weights, ones = np.random.default_rng(0), links.data.copy(), np.ones(links.shape[0])
    (matrices, targets), lossy_links = draw_problem(rng, width, len(ones)), links.copy()
    mixing_matrix = (links + sparse.diags_array(1 - links @ ones)).tocsr()

    def mix_lossy(states):
        np.multiply(weights, rng.random(len(weights), np.float32) >= loss, out=lossy_links.data)
        return lossy_links @ states + (1 - lossy_links @ ones)[:, None] * states

    def run_descent():
        states = np.zeros((len(ones), width))
        for _ in range(round_count):
            if frame_count > 1:
                mixed = np.hstack([mix_lossy(part.copy()) for part in np.array_split(states, frame_count, axis=1)])
            else:
                mixed = mix_lossy(states) if loss else mixing_matrix @ states
            residuals = np.einsum("nij,nj->ni", matrices, mixed) - targets
            states = mixed - STEP_SIZE * np.einsum("nij,ni->nj", matrices, residuals)

    return run_descent


def build_jax_job(links, loss, width, round_count):
    """Return a compiled job that runs the descent with `jit` and `scan`, and sums over the links by segment."""
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1")
    import jax

    jax.config.update("jax_enable_x64", True)
    sensor_count, (targets, sources) = links.shape[0], links.tocoo().coords
    problem = tuple(map(jax.numpy.asarray, draw_problem(np.random.default_rng(0), width, sensor_count)))

    def run_round(matrices, observations, states, key):
        weights = links.data * (jax.random.uniform(key, links.data.shape, "float32") >= loss) if loss else links.data
        differences = weights[:, None] * (states[sources] - states[targets])
        mixed = states + jax.ops.segment_sum(differences, targets, sensor_count, indices_are_sorted=True)
        residuals = (matrices * mixed[:, None]).sum(axis=2) - observations
        return mixed - STEP_SIZE * (matrices * residuals[..., None]).sum(axis=1), None

    @jax.jit
    def run_descent(*problem):
        keys = jax.random.split(jax.random.key(0), round_count)
        return jax.lax.scan(partial(run_round, *problem), jax.numpy.zeros((sensor_count, width)), keys)[0]

    run_descent(*problem).block_until_ready()
    return lambda: run_descent(*problem).block_until_ready()


def measure_case(sensor_count, loss, width, repeats=3):
    """Return the nanoseconds per sensor and round by contender. `FORM run` is the complete run of a form of step."""
    round_count = ROUNDS_BY_SENSOR_COUNT[sensor_count] // (4 if width > 8 else 1)
    jobs, loop_times_s = {}, {"loops": [], "expressions": []}
    for form, times_s in loop_times_s.items():
        prepare_descent(50, loss, form, width, 2)[1]()
        setup, job = prepare_descent(sensor_count, loss, form, width, round_count)
        jobs[f"{form} run"] = (lambda job=job, times_s=times_s: times_s.append(measure_round_loop_s(job))), round_count
    peer_rounds, exchange_rounds = round_count // PEER_FRACTION, 50_000 // sensor_count
    peer_arguments = order_links(setup), loss, width, peer_rounds
    jobs["NumPy"] = build_numpy_job(*peer_arguments), peer_rounds
    if loss and (frame_count := VectorFraming(width).frame_count) > 1:
        jobs["NumPy by frame"] = build_numpy_job(*peer_arguments, frame_count), peer_rounds
    if importlib.util.find_spec("jax") and sensor_count >= 1_000:
        jobs["JAX"] = build_jax_job(*peer_arguments), peer_rounds
    if sensor_count == 1_000:
        jobs["exchange"] = prepare_descent(sensor_count, loss, "exchange", width, exchange_rounds)[1], exchange_rounds
    times_s = measure_medians(*(job for job, _ in jobs.values()), repeats=repeats)
    round_times_s = {name: time_s / jobs[name][1] for name, time_s in zip(jobs, times_s, strict=True)}
    round_times_s |= {form: statistics.median(times_s) / round_count for form, times_s in loop_times_s.items()}
    return {name: 1e9 * time_s / sensor_count for name, time_s in round_times_s.items()}


def format_rows(sensor_count, loss, width, times_ns):
    """Yield a row for each comparison among `times_ns`."""
    targets = {
        ("NumPy", "loops"): 3 if loss else 2,
        ("NumPy by frame", "loops"): 3,
        ("JAX", "loops"): 2,
        ("NumPy", "expressions"): 1,
        ("exchange", "expressions"): 25,
    }
    for (peer, form), target in targets.items():
        if peer in times_ns:
            label = f"{sensor_count:,} sensors, {width} numbers, {loss:.0%} loss, {peer} / {form}"
            ratio, run_ratio = (times_ns[peer] / times_ns[name] for name in (form, f"{form} run"))
            row = f"{label:<62} {times_ns[peer]:6.0f} / {times_ns[form]:4.0f} = {ratio:6.2f}x"
            yield f"{row}  {format_target(ratio >= target, f'{target}x')}  [{run_ratio:.2f}x]"


def generate_rows():
    for width in WIDTHS:
        for loss in (0, LOSS):
            for sensor_count in ROUNDS_BY_SENSOR_COUNT:
                yield from format_rows(sensor_count, loss, width, measure_case(sensor_count, loss, width))
