import pytest

from headrace_lab import current_lab
from tests.support.pipeline import Pipeline


@pytest.fixture(scope="session")
def lab():
    """Shared by the tests that run side by side, so one that stops a server must bring its own."""
    return current_lab()


@pytest.fixture
def make_pipeline(lab, tmp_path):
    made = []

    def make(source=None, target=None, kafka=None, **options):
        made.append(Pipeline(tmp_path, source or lab.source, target or lab.target, kafka or lab.kafka, **options))
        return made[-1]

    yield make
    for pipeline in made:
        pipeline.close()


@pytest.fixture
def pipeline(make_pipeline):
    return make_pipeline()
