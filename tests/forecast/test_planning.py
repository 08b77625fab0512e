import random
from fractions import Fraction

from workline.forecast.planning import Load


def test_the_formulas_agree_with_a_minute_by_minute_run():
    chance = random.Random(1)
    for _ in range(200):
        arrivals = (*(chance.choice([0, 7, 50, 130]) for _ in range(5)), 1, *[0] * 200)
        rate, backlog = Fraction(chance.randint(5, 40)), chance.choice([0, 99])
        plan = Load(worker_rate=rate, backlog=backlog, arrivals=arrivals)
        last = max(each.minute for each in plan.minutes(1) if each.handled)
        assert 60 * (last - 1) < plan.outlook(1).seconds <= 60 * last
        workers = plan.workers_within(420)
        assert plan.outlook(workers).seconds <= 420
        assert workers == 1 or plan.outlook(workers - 1).seconds > 420
