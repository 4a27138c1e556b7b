from peers.measure import Workload


def workloads(device: str) -> list[Workload]:
    return []
