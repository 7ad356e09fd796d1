"""Sports analytics: Elo ratings updated through a season read from text."""

import csv
import io
import math
from collections import defaultdict

SEASON = """home,away,home_goals,away_goals
Ash,Birch,2,1
Cedar,Ash,0,0
Birch,Cedar,1,3
Ash,Cedar,1,2
Birch,Ash,2,2
"""


def matches(text):
    for row in csv.DictReader(io.StringIO(text)):
        yield row["home"], row["away"], int(row["home_goals"]) - int(row["away_goals"])


def log_loss(params, text=SEASON):
    ratings = defaultdict(lambda: 1500.0)
    losses = []
    for home, away, margin in matches(text):
        edge = ratings[home] + params["home_advantage"] - ratings[away]
        expected = 1 / (1 + 10 ** (-edge / 400))
        outcome = 0.5 if margin == 0 else float(margin > 0)
        losses.append(-outcome * math.log(expected) - (1 - outcome) * math.log(1 - expected))
        change = params["k"] * (1 + abs(margin)) ** params["margin_power"] * (outcome - expected)
        ratings[home] += change
        ratings[away] -= change
    return sum(losses) / len(losses)


CASE = log_loss, {"k": 24.0, "home_advantage": 60.0, "margin_power": 0.7}
