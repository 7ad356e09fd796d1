"""Operations research: a discrete-event simulation of a queue with two servers."""

import heapq
import random
import statistics
from dataclasses import dataclass, field


@dataclass(order=True)
class Event:
    time: float
    kind: str = field(compare=False)
    arrived: float = field(default=0.0, compare=False)


class Station:
    def __init__(self, servers, service_rate, rng):
        self.idle, self.service_rate, self.rng = servers, service_rate, rng
        self.waiting, self.calendar, self.sojourns = [], [], []

    def start(self, now, arrived):
        self.idle -= 1
        duration = self.rng.expovariate(self.service_rate)
        heapq.heappush(self.calendar, Event(now + duration, "departure", arrived))

    def on_arrival(self, event):
        if self.idle:
            self.start(event.time, event.time)
        else:
            self.waiting.append(event.time)

    def on_departure(self, event):
        self.idle += 1
        self.sojourns.append(event.time - event.arrived)
        if self.waiting:
            self.start(event.time, self.waiting.pop(0))


def mean_sojourn(rates, customers=12):
    arrival_rate, service_rate = rates
    rng = random.Random(5)
    station, clock = Station(2, service_rate, rng), 0.0
    for _ in range(customers):
        clock += rng.expovariate(arrival_rate)
        heapq.heappush(station.calendar, Event(clock, "arrival"))
    while station.calendar:
        event = heapq.heappop(station.calendar)
        getattr(station, "on_" + event.kind)(event)
    return statistics.mean(station.sojourns)


CASE = mean_sojourn, (1.5, 0.9)
