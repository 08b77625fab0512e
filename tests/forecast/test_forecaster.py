import pytest

from tests.support.queues import DriverQueue
from workline import Message
from workline.drivers.memory import MemoryDriver
from workline.forecast.forecaster import Forecaster
from workline.forecast.presence import BEAT, Presence
from workline.forecast.samples import recorded


def test_a_consumer_leaves_samples_and_is_counted(app):
    class Look(Message, queue="q"):
        pass

    @app.handler
    def look(msg: Look):
        readings.append(Forecaster(app.driver).read() if recorded(app.driver) else None)
        consumer.stop() if readings[-1] else app.send(Look())

    readings, consumer = [], app.consumer()
    app.send(Look())
    consumer.run(max_seconds=30)
    assert readings[-1].forecasts["q"].workers == 1
    assert readings[-1].samples["q"][0].workers == 1


def test_one_look_has_rates_from_the_workers_samples():
    queue = DriverQueue(MemoryDriver())
    worker = Presence(queue.driver, "worker", {"q": 1}, 1)
    queue.put(*map(str, range(1000)))
    for _ in range(10):
        worker.publish([])
        queue.ack(queue.claim(20), busy=BEAT)
        queue.driver.advance(BEAT)
    about = Forecaster(queue.driver).read().forecasts["q"]
    assert about.drain_seconds == pytest.approx(80, rel=0.2)
    assert about.handler_time == pytest.approx(0.1)


def test_samples_are_bounded_however_many_workers_run_for_however_long():
    driver = MemoryDriver()
    workers = [Presence(driver, str(number), {"q": 1}, 1) for number in range(4)]
    for beat in range(8000):
        workers[beat % 4].publish([])
        driver.advance(BEAT / 4)
    ages = [driver.now() - float(name) for name in driver.notes("sample")]
    assert 150 < len(ages) <= 200
    assert 3500 < max(ages) < 3601


def test_with_no_worker_a_forecaster_measures_by_itself():
    queue = DriverQueue(MemoryDriver())
    forecaster = Forecaster(queue.driver)
    queue.put("a")
    assert forecaster.read().forecasts["q"].rate_in is None
    queue.put(*map(str, range(300)))
    queue.driver.advance(100)
    about = forecaster.read().forecasts["q"]
    assert (about.rate_in, about.verdict) == (pytest.approx(3, rel=0.1), "no worker is listening")
    assert queue.driver.notes("sample") == {}
