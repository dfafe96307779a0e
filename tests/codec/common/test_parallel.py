from functools import partial

import pytest

from rdcodec.common.parallel import WorkerPool, run_round_robin


@pytest.mark.parametrize("parallel", [False, True])
def test_round_robin_alternates_between_jobs(parallel):
    calls = []
    jobs = [[partial(calls.append, name + index) for index in "123"] for name in "ab"]
    run_round_robin(jobs, parallel)
    assert calls == ["a1", "b1", "a2", "b2", "a3", "b3"]


@pytest.mark.parametrize("failing_index", [0, 1])
def test_round_robin_propagates_an_error_without_deadlock(failing_index):
    def iter_functions(job_index):
        yield int
        yield lambda: 1 / (job_index != failing_index)
        yield int

    with pytest.raises(ZeroDivisionError):
        run_round_robin([iter_functions(0), iter_functions(1)], parallel=True)


def test_worker_pool_keeps_the_order_and_bounds_its_queue():
    items, reports = iter(range(100)), []
    with WorkerPool(2, 100, lambda *report: reports.append(report)) as workers:
        results = workers.map(str, items, "stage")
        assert [next(results), next(results)] == ["0", "1"]
    assert next(items) == 4
    assert reports == [("stage", 0.01), ("stage", 0.02)]
