"""Arithmetic on IP networks."""

from __future__ import annotations

import re
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import TypeAlias

from reconciler.language.functions.signature import INTEGER, FunctionError, function
from reconciler.language.numbers import whole
from reconciler.language.types import BOOL, NUMBER, STRING, list_of
from reconciler.language.values import List, Number, Value

_Network: TypeAlias = IPv4Network | IPv6Network


@lru_cache(maxsize=256)
def _network(text: str, position: int = 0, needs_length: bool = True) -> _Network:
    """Leading zeros are decimal, as in Terraform, and host bits are dropped."""
    if re.fullmatch("[0-9a-fA-F:.]+(/[0-9]+)" + ("" if needs_length else "?"), text):
        try:
            return ip_network(re.sub(r"(?<![0-9a-fA-F])0+(?=[0-9])", "", text), strict=False)
        except ValueError:
            pass
    raise FunctionError("a network in CIDR notation is required, like 10.0.0.0/16", position, text)


def _whole(number: Number, position: int) -> int:
    found = whole(number)
    if found is None:
        raise FunctionError("a whole number is required", position)
    return found


def _subnet(network: _Network, offset: int, length: int) -> str:
    return f"{network.network_address + offset}/{length}"


def _extended(network: _Network, bits: int, position: int) -> int:
    length = network.prefixlen + bits
    if bits < 0 or length > network.max_prefixlen:
        reason = f"the prefix can grow to {network.max_prefixlen} bits at most, and cannot shrink"
        raise FunctionError(reason, position, f"{network} by {bits}")
    return length


@function(STRING, NUMBER)
def cidrhost(prefix: str, number: Number) -> str:
    network = _network(prefix)
    try:
        return str(network[_whole(number, 1)])
    except IndexError:
        raise FunctionError("the network is too small for the host", 1, f"{number}") from None


@function(STRING)
def cidrnetmask(prefix: str) -> str:
    network = _network(prefix)
    if network.version == 6:
        raise FunctionError("an IPv6 network has no netmask", 0)
    return str(network.netmask)


@function(STRING, INTEGER, NUMBER)
def cidrsubnet(prefix: str, bits: int, number: Number) -> str:
    network, position = _network(prefix), _whole(number, 2)
    length = _extended(network, bits, 1)
    if not 0 <= position < 1 << bits:
        details = f"{bits} new bits allow the subnet numbers 0 to {(1 << bits) - 1}"
        raise FunctionError("there is no subnet with this number", 2, details)
    return _subnet(network, position << (network.max_prefixlen - length), length)


@function(STRING, rest=INTEGER, returns=list_of(STRING))
def cidrsubnets(prefix: str, *extensions: int) -> Value:
    network, result, offset = _network(prefix), List(STRING), 0
    for position, bits in enumerate(extensions, 1):
        if bits < 1:
            raise FunctionError("the prefix must grow by at least one bit", position)
        length = _extended(network, bits, position)
        size = 1 << (network.max_prefixlen - length)
        offset += -offset % size
        if offset + size > network.num_addresses:
            raise FunctionError("the network has no room left for this subnet", position)
        result.append(_subnet(network, offset, length))
        offset += size
    return result


@function(STRING, STRING, returns=BOOL, nullable=True)
def cidrcontains(prefix: str, address: str) -> bool:
    outer, inner = _network(prefix), _network(address, 1, needs_length=False)
    if outer.version != inner.version:
        raise FunctionError("one argument is IPv4 and the other is IPv6")
    return inner.network_address in outer and inner.broadcast_address in outer
