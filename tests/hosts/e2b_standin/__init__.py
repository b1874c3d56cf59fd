"""A stand-in for E2B on loopback, which really runs what it is given.

It is stricter than the service: an unknown field, a missing token or a key in the wrong place is
refused, and recorded in `violations`. The official SDK is run against it to keep it faithful.
"""

from .service import StandIn, Template
from .wire import Reply, frame

__all__ = ["Reply", "StandIn", "Template", "frame"]
