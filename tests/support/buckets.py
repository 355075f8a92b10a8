"""Object stores on loopback: moto for S3, and the two calls of Google's JSON API that reading needs."""

import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime

from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Request, Response


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class _Store:
    """Notes the ranges that are read and the folders that are listed. While `refuses(request)`, it answers 403."""

    def __init__(self):
        self.ranges, self.listings = [], []
        self.refuses = lambda _request: False

    def __call__(self, environ, start_response):
        request = Request(environ)
        if request.method == "GET" and self.refuses(request):
            return self.refusal(environ, start_response)
        if request.range:
            self.ranges += request.range.ranges
        elif "delimiter" in request.args:
            self.listings.append(request.args.get("prefix"))
        return self.answer(request)(environ, start_response)


class S3(_Store):
    scheme = "s3"
    refusal = Response("<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>", 403)

    def __init__(self):
        from moto.server import create_backend_app

        super().__init__()
        self._moto = create_backend_app("s3")
        self._moto.test_client().put("/lab")

    def put(self, key, data):
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.s3.models import s3_backends

        s3_backends[DEFAULT_ACCOUNT_ID]["aws"].put_object("lab", key, data)

    def answer(self, _request):
        return self._moto


class GCS(_Store):
    scheme = "gs"
    refusal = Response(json.dumps({"error": {"code": 403, "message": "Access Denied"}}), 403)

    def __init__(self):
        super().__init__()
        self._objects = {}

    def put(self, key, data):
        now = datetime.now(UTC)
        facts = {"size": str(len(data)), "updated": f"{now:%Y-%m-%dT%H:%M:%S.%fZ}", "generation": f"{now:%j%H%M%S%f}"}
        self._objects[key] = (data, {"kind": "storage#object", "bucket": "lab", "name": key, **facts})

    def answer(self, request):
        key, prefix = request.path.partition("/b/lab/o/")[2], request.args.get("prefix", "")
        if key in self._objects:
            data, facts = self._objects[key]
            return (
                Response(data[slice(*request.range.ranges[0])], 206) if request.range else Response(json.dumps(facts))
            )
        if key or "/b/lab/o" not in request.path:
            return Response(json.dumps({"error": {"code": 404, "message": "Not Found"}}), 404)
        below = [each.removeprefix(prefix) for each in list(self._objects) if each.startswith(prefix)]
        items = [self._objects[prefix + rest][1] for rest in below if "/" not in rest]
        folders = sorted({f"{prefix}{rest.partition('/')[0]}/" for rest in below if "/" in rest})
        return Response(json.dumps({"kind": "storage#objects", "items": items, "prefixes": folders}))


@contextmanager
def serving(store):
    """Yields its address."""
    server = make_server("127.0.0.1", 0, store, threaded=True, request_handler=_Quiet)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()


def environment(address):
    """With this, neither library looks for credentials, or talks to anything but the address."""
    return {
        "AWS_ENDPOINT_URL": address,
        "AWS_ENDPOINT_URL_S3": address,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": "/nonexistent",
        "AWS_SHARED_CREDENTIALS_FILE": "/nonexistent",
        "AWS_MAX_ATTEMPTS": "1",
        "STORAGE_EMULATOR_HOST": address,
        "FSSPEC_GS_TOKEN": "anon",
        "GCSFS_NO_TELEMETRY": "1",
        "NO_GCE_CHECK": "true",
    }
