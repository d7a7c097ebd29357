"""A short, seeded run of the fuzzer."""

from tests.fuzz import run_case


def test_mutated_files_are_parsed_or_raise_input_error(tmp_path):
    is_accepted = [run_case(seed, tmp_path / "case") for seed in range(600)]
    assert 100 < sum(is_accepted) < 500
