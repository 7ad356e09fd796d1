"""Transport planning: shortest paths by Dijkstra's algorithm, then congested travel time."""

import heapq
from collections import defaultdict

import numpy as np

ROADS = [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (2, 4), (3, 4)]
TRIPS = {(0, 4): 30.0, (1, 4): 12.0, (0, 3): 8.0}


def shortest_path(graph, origin, destination):
    distance, came_by = {origin: 0.0}, {}
    frontier, done = [(0.0, origin)], set()
    while frontier:
        cost, node = heapq.heappop(frontier)
        if node in done:
            continue
        done.add(node)
        for neighbour, road, time in graph[node]:
            if cost + time < distance.get(neighbour, float("inf")):
                distance[neighbour] = cost + time
                came_by[neighbour] = node, road
                heapq.heappush(frontier, (cost + time, neighbour))
    path, node = [], destination
    while node != origin:
        node, road = came_by[node]
        path.append(road)
    return path[::-1], distance[destination]


def total_delay(free_times, capacity=25):
    graph = defaultdict(list)
    for road, (a, b) in enumerate(ROADS):
        graph[a].append((b, road, free_times[road]))
    flow = np.zeros(len(ROADS))
    for (origin, destination), demand in TRIPS.items():
        path, time = shortest_path(graph, origin, destination)
        flow[path] += demand * np.exp(-0.05 * time)
    return flow @ (free_times * (1 + 0.15 * (flow / capacity) ** 4))


CASE = total_delay, np.array([2.0, 4.5, 1.7, 5.1, 2.2, 6.3, 1.9])
