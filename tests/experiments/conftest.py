from tests.experiments.helpers import executed_jobs  # noqa: F401
