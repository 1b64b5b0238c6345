from stepmine.pipelines.breaker import Breaker


def test_quick_failures_of_a_minority_do_not_trip_it():
    breaker = Breaker(concurrency=256)
    assert not any(breaker.record(failed=True, in_flight=255) for _ in range(100))


def test_a_long_healthy_past_does_not_hide_a_breakdown():
    breaker = Breaker(concurrency=32)
    assert not any(breaker.record(failed=n % 4 == 0, in_flight=31) for n in range(10_000))
    assert any(breaker.record(failed=True, in_flight=31) for _ in range(80))
