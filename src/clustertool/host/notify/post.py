"""A program that makes one POST. Its stdin has the address and then the body, and it prints what went wrong.

It is a process of its own, since that gets the proxy from the config's "envs", and can be ended in a hung name lookup.
No message may hold any part of the address.
"""

import base64
import http.client
import socket
import sys
import urllib.error
import urllib.parse
import urllib.request
from typing import Optional

_HEADERS = {
    "Content-Type": "application/json",
    "User-Agent": "clustertool",  # Discord turns Python's own away.
    # ntfy then shows these fields, and not the JSON.
    "X-Template": "yes",
    "X-Title": "{{.title}}",
    "X-Message": "{{.message}}",
}


class _Stay(urllib.request.HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, which succeeds and delivers nothing."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def post(url: str, body: bytes) -> Optional[str]:
    try:
        parts, headers = urllib.parse.urlsplit(url), dict(_HEADERS)
        login, _, place = parts.netloc.rpartition("@")
        if login:
            headers["Authorization"] = "Basic " + base64.b64encode(urllib.parse.unquote_to_bytes(login)).decode()
        request = urllib.request.Request(parts._replace(netloc=place).geturl(), body, headers)
        urllib.request.build_opener(_Stay).open(request).close()
    except urllib.error.HTTPError as error:
        return f"the server answered {error.code} {http.client.responses.get(error.code, '')}".strip()
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        if isinstance(cause, socket.gaierror):
            return "the server's name is unknown there"
        if type(cause).__module__ == "ssl":
            return "TLS failed, as with a certificate that the host does not trust"
        if isinstance(cause, OSError) and cause.strerror:
            return f"no connection ({cause.strerror})"
        return f"the request failed ({type(cause).__name__})"
    return None


if __name__ == "__main__":
    problem = post(sys.stdin.buffer.readline().decode().strip(), sys.stdin.buffer.read())
    print(f"\nct: {problem}" if problem else "")
    sys.exit(bool(problem))
