"""Spreadsheets: evaluate cells whose formulas are parsed as they are needed."""

import math
import operator
import re

TOKEN = re.compile(r"\d+\.?\d*|\w+|\S")
BINARY = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
FUNCTIONS = {"exp": math.exp, "sqrt": math.sqrt}


class Sheet:
    def __init__(self, formulas, inputs):
        self.formulas, self.values = formulas, dict(inputs)

    def __getitem__(self, name):
        try:
            return self.values[name]
        except KeyError:
            stack = []
            for token in TOKEN.findall(self.formulas[name]):
                if token in BINARY:
                    right, left = stack.pop(), stack.pop()
                    stack.append(BINARY[token](left, right))
                elif token in FUNCTIONS:
                    stack[-1] = FUNCTIONS[token](stack[-1])
                elif token[0].isdigit():
                    stack.append(float(token))
                else:
                    stack.append(self[token])
            (self.values[name],) = stack
            return self.values[name]


FORMULAS = {
    "demand": "1000 0 price 0.1 * - exp * advertising sqrt *",
    "revenue": "price demand *",
    "profit": "revenue demand 4.5 * - advertising 100 * -",
}


def profit(inputs):
    return Sheet(FORMULAS, inputs)["profit"]


CASE = profit, {"price": 12.0, "advertising": 3.0}
