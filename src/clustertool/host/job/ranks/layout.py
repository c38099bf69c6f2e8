"""Which ranks go where, and what each is told. Nothing here acts."""

from typing import Sequence

from ...state.schema import Ranks, Request, Run, Values
from ...system.shapes import Dict, List, Optional, TypedDict

# As defaults, since what the user has set wins. torchrun reads PET_* for the flags that it is not given.
Defaults = Dict[str, str]


class Rendezvous(TypedDict):
    """Where a job's ranks meet, and the trial's values, which all must share."""

    address: str  # The leader's.
    port: int
    id: str
    params: Values
    own: str  # This host's address,
    interface: Optional[str]  # and in a gang its interface.


def even(count: int, nodes: int) -> List[int]:
    return [count // nodes + (place < count % nodes) for place in range(nodes)]


def fit(ranks: Ranks, gpus: int, free: Dict[str, int], leader: Optional[str] = None) -> Optional[Dict[str, int]]:
    """How many GPUs each chosen host gives, the leader first. `gpus` is each one's when they run the command once."""
    nodes, count = ranks["nodes"], ranks["count"]
    # The roomiest can do it if any can.
    hosts = sorted(free, key=lambda host: (host != leader, -free[host]))[:nodes]
    by_room = sorted(hosts, key=lambda host: -free[host])
    shares = dict(zip(by_room, even(count, nodes) if count else [gpus] * nodes))
    if count and len(hosts) == nodes and not ranks["is_even"]:
        shares = {host: min(shares[host], free[host]) for host in hosts}
        for host in by_room:
            shares[host] += min(free[host] - shares[host], count - sum(shares.values()))
    fits = len(hosts) == nodes and all(0 < shares[host] <= free[host] for host in hosts)
    return {host: shares[host] for host in hosts} if fits and sum(shares.values()) == (count or gpus * nodes) else None


def shares_of(request: Request, claim: Run) -> List[int]:
    """How many processes ct starts in each part."""
    if claim["gang"]:
        return list(claim["gang"]["shares"])
    return [request["ranks"]["count"] or 1 if request["ranks"] else 1]


def own_ranks(shares: Sequence[int], part: int) -> range:
    return range(sum(shares[:part]), sum(shares[: part + 1]))


def for_job(shares: Sequence[int], part: int, gpus: int, place: Rendezvous) -> Defaults:
    found = {"MASTER_ADDR": place["address"], "MASTER_PORT": str(place["port"]), "PET_RDZV_ID": place["id"]}
    found.update(NODE_RANK=str(part), NNODES=str(len(shares)), PET_NODE_RANK=str(part), PET_NNODES=str(len(shares)))
    name = place["interface"]
    if name and len(shares) > 1:
        # Without "=", NCCL takes the name for a prefix.
        found.update(GLOO_SOCKET_IFNAME=name, NCCL_SOCKET_IFNAME="=" + name, NCCL_SOCKET_FAMILY="AF_INET")
        found.update(TP_SOCKET_IFNAME=name, PET_NPROC_PER_NODE=str(gpus or 1))
    return found


def for_rank(request: Request, shares: Sequence[int], part: int, rank: int) -> Dict[str, str]:
    if not (request["ranks"] and request["ranks"]["count"]):
        return {}
    local, size = rank - own_ranks(shares, part)[0], sum(shares)
    found = {
        "RANK": rank,
        "WORLD_SIZE": size,
        "LOCAL_RANK": local,
        "LOCAL_WORLD_SIZE": shares[part],
        "GROUP_RANK": part,
    }
    return {name: str(value) for name, value in found.items()}
