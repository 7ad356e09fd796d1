"""Plan purchases against known prices and demand. Each day's choice looks ahead to the end."""

import itertools
import math

from adtransform.choice import argmin, choose, handle, loss

ORDERS = (0, 1, 2, 3)
PRICES = [2.0, 5.0, 1.0, 4.0, 6.0, 3.0]
DEMANDS = [1, 2, 1, 1, 2, 1]
STORAGE, SHORTAGE = 0.4, 9.0


def day(stock, order, price, demand):
    """The stock that is left, and the day's cost."""
    left = stock + order - demand
    return max(left, 0), price * order + STORAGE * max(left, 0) + SHORTAGE * max(-left, 0)


def plan(prices, demands):
    stock, orders = 0, []
    for t in range(len(prices)):
        order = choose(ORDERS)
        stock, cost = day(stock, order, prices[t], demands[t])
        loss(cost)
        orders.append(order)
    return orders


def cost_of(orders):
    stock, total = 0, 0.0
    for order, price, demand in zip(orders, PRICES, DEMANDS):
        stock, cost = day(stock, order, price, demand)
        total += cost
    return total


if __name__ == "__main__":
    orders, total = handle(plan, argmin)(PRICES, DEMANDS)
    print(f"orders {orders}, cost {total:.1f}")
    best = min(itertools.product(ORDERS, repeat=len(PRICES)), key=cost_of)
    assert orders == list(best)
    assert math.isclose(total, cost_of(best))
