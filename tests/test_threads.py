import threading

import pytest

from photic.threads import map_on_cores


@pytest.mark.parametrize("count", [0, 1, 50])
def test_results_come_in_order_with_progress(count):
    seen = []
    results = list(map_on_cores(lambda n: n * n, range(count), lambda *share: seen.append(share)))
    assert results == [n * n for n in range(count)]
    assert seen == [(done + 1, count) for done in range(count)]


def test_an_error_ends_the_work():
    started = []

    def work(number):
        started.append(number)
        return 1 / number

    with pytest.raises(ZeroDivisionError):
        list(map_on_cores(work, range(1000), most_threads=2))
    assert len(started) <= 4


def test_work_that_shares_its_own_work_starts_no_more_threads():
    def threads_used(_):
        return {*map_on_cores(lambda _: threading.get_ident(), range(9))} - {threading.get_ident()}

    assert list(map_on_cores(threads_used, range(4))) == [set()] * 4
