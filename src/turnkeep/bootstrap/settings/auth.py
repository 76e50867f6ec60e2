"""Credentials that callers present."""

import re
from ipaddress import ip_address
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from turnkeep.bootstrap.settings.base import SettingsGroup
from turnkeep.contracts.errors import SetupError

if TYPE_CHECKING:
    from turnkeep.gateway.auth import Authenticate, Authenticator

_PLACEHOLDER = re.compile(r"change[-_ ]?(me|this)|replace[-_ ]?(me|this)|^your[-_ ]|^password", re.IGNORECASE)
_FEWEST_DISTINCT_CHARACTERS = 6


def _strong(length: int) -> AfterValidator:
    def check(secret: SecretStr) -> SecretStr:
        text = secret.get_secret_value()
        if len(text) < length or len(set(text)) < _FEWEST_DISTINCT_CHARACTERS or _PLACEHOLDER.search(text):
            raise ValueError(f"too weak: use at least {length} random characters, as from `openssl rand -hex 32`")
        return secret

    return AfterValidator(check)


def _protected_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.hostname and (parts.scheme == "https" or (parts.scheme == "http" and _is_loopback(parts.hostname))):
        return url
    raise ValueError("must be an https:// URL, because whoever can change the keys can sign in as anyone")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


Token = Annotated[SecretStr, _strong(16)]
Names = Annotated[tuple[str, ...], BeforeValidator(_split)]


class AuthSettings(SettingsGroup):
    internal_token: Token | None = Field(default=None, validation_alias="INTERNAL_API_TOKEN")
    """Bearer token of your own back end: starting jobs, the smoke route, and chat on behalf of `X-User-Id`."""

    operator_token: Token | None = None
    """Bearer token for the operator API, the console's data and `/metrics`."""

    jwks_url: Annotated[str, AfterValidator(_protected_url)] | None = None
    """Where your identity provider publishes the keys that sign users' JWTs."""

    jwt_secret: Annotated[SecretStr, _strong(32)] | None = None
    """Shared secret that signs users' JWTs, at least 32 characters."""

    jwt_issuer: str | None = None
    """The `iss` that a user's JWT must have."""

    jwt_audience: Names = ()
    """Accepted values of `aud`, comma-separated. With JWKS, a token that has an `aud` needs this or the next."""

    jwt_authorized_parties: Names = ()
    """Accepted values of `azp`, comma-separated. For Clerk, your site's origins."""

    def require_a_way_in(self) -> None:
        if not (self.internal_token or self.jwks_url or self.jwt_secret):
            raise SetupError(
                "No caller could authenticate. Set TURNKEEP_JWKS_URL or TURNKEEP_JWT_SECRET for your users, "
                "or INTERNAL_API_TOKEN for your own back end. `turnkeep dev` makes tokens for local work."
            )

    def authenticator(self, authenticate: "Authenticate | None" = None) -> "Authenticator":
        # Commands that only read these settings should not pay for importing the gateway.
        from turnkeep.gateway.auth import Authenticator, UserTokens
        from turnkeep.gateway.jwks import SigningKeys

        return Authenticator(
            internal_token=_reveal(self.internal_token),
            operator_token=_reveal(self.operator_token),
            user_tokens=UserTokens(
                secret=_reveal(self.jwt_secret),
                keys=SigningKeys(self.jwks_url) if self.jwks_url else None,
                issuer=self.jwt_issuer,
                audience=self.jwt_audience,
                authorized_parties=self.jwt_authorized_parties,
            ),
            authenticate=authenticate,
        )
