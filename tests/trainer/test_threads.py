from threading import Barrier

import pytest

from cyp_trainer.threads import made_ahead, side_by_side, spans


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setattr("cyp_trainer.threads.thread_count", lambda: 3)


def test_results_come_in_order_even_from_calls_within_calls():
    table = side_by_side(lambda row: side_by_side(lambda column: (row, column), range(20)), range(20))
    assert table == [[(row, column) for column in range(20)] for row in range(20)]


@pytest.mark.parametrize("failing", range(3))
def test_an_error_on_any_thread_reaches_the_caller(failing):
    all_started = Barrier(3, timeout=60)

    def work(number):
        all_started.wait()
        if number == failing:
            raise IndexError(number)

    with pytest.raises(IndexError, match=str(failing)):
        side_by_side(work, range(3))


def test_only_a_result_for_each_thread_is_made_ahead():
    numbers = iter(range(10))
    squares = made_ahead(lambda number: number**2, numbers)
    assert next(squares) == 0
    assert next(numbers) == 4
    assert list(squares) == [1, 4, 9, 25, 36, 49, 64, 81]


def test_spans_cover_the_rows_evenly():
    assert spans(10, longest=4) == [(0, 3), (3, 6), (6, 10)]
    assert spans(0, longest=4) == [(0, 0)]
