"""Serves a page and its files from the package."""

from collections.abc import Awaitable, Callable
from hashlib import sha256
from pathlib import Path

from fastapi import APIRouter, Request, Response

STATIC = Path(__file__).parent / "static"

MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def assets_router(folder: str, *, page: str | None = None) -> APIRouter:
    """Serve the files under `static/FOLDER` at `/static/FOLDER/`, and its `index.html` at `page`.

    A page names everything by relative URL, such as `static/FOLDER/app.js` and `api/claude`, so it works under any
    path prefix. That needs `page` to be `/` or one segment, such as `/console`. Inline scripts and styles are refused.
    """
    router = APIRouter(include_in_schema=False)
    root = STATIC / folder
    for file in sorted(root.rglob("*")):
        if file.suffix in MEDIA_TYPES and file != root / "index.html":
            router.add_api_route(f"/static/{file.relative_to(STATIC).as_posix()}", _serve(file))
    if page:
        router.add_api_route(page, _serve(root / "index.html"))
    if page and page != "/":
        router.add_api_route(f"{page}/", lambda: Response(status_code=308, headers={"location": f"..{page}"}))
    return router


def _serve(file: Path) -> Callable[[Request], Awaitable[Response]]:
    content = file.read_bytes()
    headers = HEADERS | {"etag": f'"{sha256(content).hexdigest()[:32]}"'}

    async def serve(request: Request) -> Response:
        if headers["etag"] in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(content, headers=headers, media_type=MEDIA_TYPES[file.suffix])

    return serve
