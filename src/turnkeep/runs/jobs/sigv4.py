"""Signing a callback for an AWS receiver, such as API Gateway with IAM authorisation."""

import threading
from typing import Any

from turnkeep.contracts.threads import in_own_thread


class AwsSigner:
    """Credentials come from boto3's usual chain, which may block on a file or the network to find or renew them."""

    def __init__(self, region: str, service: str) -> None:
        self._region = region
        self._service = service
        self._credentials: Any = None
        self._finding = threading.Lock()

    async def sign(self, url: str, body: bytes, headers: dict[str, str]) -> dict[str, str]:
        """Gives the headers with AWS's added."""
        return dict(await in_own_thread(self._sign, url, body, headers))

    def _sign(self, url: str, body: bytes, headers: dict[str, str]) -> Any:
        # boto3 is slow to import, and most deployments never need it.
        import boto3  # type: ignore[import-untyped]
        from botocore.auth import SigV4Auth  # type: ignore[import-untyped]
        from botocore.awsrequest import AWSRequest  # type: ignore[import-untyped]

        with self._finding:
            self._credentials = self._credentials or boto3.Session(region_name=self._region).get_credentials()
        frozen = self._credentials and self._credentials.get_frozen_credentials()
        request = AWSRequest("POST", url, headers, body)
        SigV4Auth(frozen, self._service, self._region).add_auth(request)
        return request.headers.items()
