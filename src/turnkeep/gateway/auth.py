"""Who is calling: an end user, the app's own back end, or an operator. A credential that is not set opens nothing."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from hmac import compare_digest

import jwt
from starlette.requests import Request

from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json
from turnkeep.gateway.jwks import SigningKeys

SECRET_ALGORITHMS = ("HS256", "HS384", "HS512")
PUBLIC_KEY_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
CLOCK_LEEWAY_SECONDS = 5
MAX_TOKEN_BYTES = 16_384

_USER_ID = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,256}")

_REASONS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "The token has expired.",
    jwt.ImmatureSignatureError: "The token is not valid yet.",
    jwt.InvalidIssuerError: "The token's issuer is not the one in TURNKEEP_JWT_ISSUER.",
    jwt.InvalidAudienceError: "The token's audience is not listed in TURNKEEP_JWT_AUDIENCE.",
}
_INVALID = "The bearer token is not valid."


@dataclass(frozen=True, slots=True)
class Caller:
    user_id: str | None
    claims: Json = field(default_factory=dict)
    internal: bool = False


Authenticate = Callable[[Request], Awaitable[Caller]]
"""A host app's own way to identify a user. It raises to turn the request down."""


@dataclass(frozen=True, slots=True)
class UserTokens:
    """Verifies end users' JWTs. Each source of keys has its own algorithms, so a public key is never a secret."""

    secret: str | None = field(default=None, repr=False)
    keys: SigningKeys | None = None
    issuer: str | None = None
    audience: Sequence[str] = ()
    authorized_parties: Sequence[str] = ()

    async def verify(self, token: bytes) -> Json:
        try:
            key, algorithms = await self._key_for(token)
            # A provider's keys sign tokens for other apps too, so there an audience that nothing checks is refused.
            check_audience = bool(self.audience) or (isinstance(key, jwt.PyJWK) and not self.authorized_parties)
            claims = jwt.decode(
                token,
                key,
                algorithms=algorithms,
                issuer=self.issuer,
                audience=self.audience or None,
                leeway=CLOCK_LEEWAY_SECONDS,
                options={"require": ["exp", "sub"], "verify_aud": check_audience},
            )
        except jwt.MissingRequiredClaimError as error:
            raise _unauthorized(f"The token has no {error.claim} claim.") from None
        except jwt.PyJWTError as error:
            raise _unauthorized(_REASONS.get(type(error), _INVALID)) from None
        if self.authorized_parties and claims.get("azp") not in self.authorized_parties:
            raise _unauthorized("The token's azp is not listed in TURNKEEP_JWT_AUTHORIZED_PARTIES.")
        return claims

    async def _key_for(self, token: bytes) -> tuple[jwt.PyJWK | str, Sequence[str]]:
        if self.keys:
            header = jwt.get_unverified_header(token)
            if header.get("alg") in PUBLIC_KEY_ALGORITHMS and (key := await self.keys.get(header.get("kid"))):
                return key, PUBLIC_KEY_ALGORITHMS
        if self.secret:
            return self.secret, SECRET_ALGORITHMS
        raise _unauthorized(_INVALID)


class Authenticator:
    def __init__(
        self,
        *,
        internal_token: str | None = None,
        operator_token: str | None = None,
        user_tokens: UserTokens | None = None,
        authenticate: Authenticate | None = None,
    ) -> None:
        self._internal_token = (internal_token or "").encode()
        self._operator_token = (operator_token or "").encode()
        self._user_tokens = user_tokens
        self._authenticate = authenticate

    async def caller(self, request: Request) -> Caller:
        """A signed-in user, or the back end on behalf of `X-User-Id`."""
        token = _bearer(request)
        if _matches(token, self._internal_token):
            return Caller(_named_user(request), internal=True)
        if self._authenticate:
            caller = await self._authenticate(request)
            if caller.user_id is not None:
                checked_user_id(caller.user_id)
            elif not caller.internal:
                raise _unauthorized("Sign in first.")
            return caller
        if not token:
            raise _unauthorized("Send a token in the header `Authorization: Bearer TOKEN`.")
        if self._user_tokens is None or len(token) > MAX_TOKEN_BYTES:
            raise _unauthorized(_INVALID)
        claims = await self._user_tokens.verify(token)
        return Caller(checked_user_id(claims["sub"]), claims)

    def internal(self, request: Request) -> None:
        if not _matches(_bearer(request), self._internal_token):
            raise _unauthorized("This route needs INTERNAL_API_TOKEN as its bearer token.")

    def operator(self, request: Request) -> None:
        if not _matches(_bearer(request), self._operator_token):
            raise _unauthorized("This route needs TURNKEEP_OPERATOR_TOKEN as its bearer token.")


def checked_user_id(user_id: object) -> str:
    if isinstance(user_id, str) and _USER_ID.fullmatch(user_id):
        return user_id
    raise Refusal("invalid_request", "A user id is 1 to 256 characters of UTF-8 text, with no control characters.")


def _named_user(request: Request) -> str | None:
    header = request.headers.get("x-user-id")
    if header is None:
        return None
    # Starlette reads headers as Latin-1. As UTF-8, the id equals the same user's `sub`.
    return checked_user_id(header.encode("latin-1").decode(errors="surrogateescape"))


def _bearer(request: Request) -> bytes:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _matches(token: bytes, expected: bytes) -> bool:
    return bool(expected) and compare_digest(token, expected)


def _unauthorized(message: str) -> Refusal:
    return Refusal("unauthorized", message)
