"""Tools that the tests share."""

from tests.support.cluster import Cluster, Process
from tests.support.environment import INTERNAL_TOKEN, JWT_SECRET, OPERATOR_TOKEN, as_user, user_token
from tests.support.proxy import FaultProxy
from tests.support.recorder import Recorded, Recorder, Reply
from tests.support.waiting import async_wait_until, wait_until

__all__ = [
    "INTERNAL_TOKEN",
    "JWT_SECRET",
    "OPERATOR_TOKEN",
    "Cluster",
    "FaultProxy",
    "Process",
    "Recorded",
    "Recorder",
    "Reply",
    "as_user",
    "async_wait_until",
    "user_token",
    "wait_until",
]
