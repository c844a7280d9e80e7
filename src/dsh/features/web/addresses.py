"""Which addresses belong to the public internet."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

#: These carry an IPv4 address in their last 32 bits: mapped, and translated by NAT64.
_CARRIERS = ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
#: The first is global to older Pythons. The second is a public address at which Azure serves each machine's own host.
_INTERNAL = ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32")


def is_public(text: str) -> bool:
    """Raises `ValueError` if it is no address."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if any(address in carrier for carrier in _CARRIERS):
            address = IPv4Address(address.packed[-4:])
        elif address not in _GLOBAL_UNICAST:
            return False
        else:
            address = address.sixtofour or address
    return address.is_global and not address.is_multicast and not any(address in network for network in _INTERNAL)
