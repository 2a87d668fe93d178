"""Media behind a URL, on loopback: a plain HTTP server, and moto's S3. Both count their downloads."""

import hashlib
import os
import secrets
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import quote, unquote, urlsplit

from oloproof_pipeline.media import remote


class _Served:
    """`downloads` names the object of each GET that got a body. `stop()` and `start()` keep the port."""

    def __init__(self):
        self.port, self.downloads, self.requests, self._server = 0, [], 0, None

    def start(self):
        self._server = self._listen()
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        remote._servers.clear()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        self._server = None


class Web(_Served):
    """`faults` holds what happens to the next requests: a status, "hang_up", or "cut" for half a body."""

    def __init__(self):
        super().__init__()
        self.files, self.faults, self.headers, self.etag, self.answers_head = {}, [], {}, '"{}"', True
        self.redirects = {}

    def uri(self, name):
        return f"http://127.0.0.1:{self.port}/{quote(name)}"

    def put(self, name, data):
        self.files[name] = data

    def delete(self, name):
        del self.files[name]

    def _listen(self):
        server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        server.web = self
        return server


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        web, name = self.server.web, unquote(urlsplit(self.path).path[1:])
        web.requests += 1
        fault = web.faults.pop(0) if web.faults else None
        if fault == "hang_up":
            return
        if name in web.redirects:
            self.send_response(302)
            self.send_header("Location", web.redirects[name])
            self.send_header("Content-Length", 0)
            self.end_headers()
            return
        if isinstance(fault, int) or name not in web.files:
            self.send_error(fault or 404)
            return
        if self.command == "HEAD" and not web.answers_head:
            self.send_error(403)
            return
        data = web.files[name]
        self.send_response(200)
        usual = {"Content-Length": len(data), "ETag": web.etag and web.etag.format(hashlib.sha256(data).hexdigest())}
        for header, value in (usual | web.headers).items():
            if value is not None:
                self.send_header(header, value)
        self.end_headers()
        if self.command == "GET":
            web.downloads.append(name)
            with suppress(OSError):
                self.wfile.write(data[: len(data) // 2] if fault == "cut" else data)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Bucket(_Served):
    def __init__(self):
        super().__init__()
        self.name, self.client = f"media-{secrets.token_hex(4)}", None

    def uri(self, name):
        return f"s3://{self.name}/{name}"

    def put(self, name, data):
        self.client.put_object(Bucket=self.name, Key=name, Body=data)

    def delete(self, name):
        self.client.delete_object(Bucket=self.name, Key=name)

    def _listen(self):
        from moto.server import create_backend_app
        from werkzeug.serving import make_server

        moto = create_backend_app("s3")

        def counted(request, respond):
            self.requests += 1
            if request["REQUEST_METHOD"] == "GET" and (key := request["PATH_INFO"][1:].partition("/")[2]):
                self.downloads.append(key)
            return moto(request, respond)

        return make_server("127.0.0.1", self.port, counted, threaded=True)


@contextmanager
def web():
    server = Web()
    server.start()
    try:
        yield server
    finally:
        server.stop()


@contextmanager
def bucket():
    """While it lasts, this process and its children know no AWS endpoint, credential or file but these."""
    import boto3

    server = Bucket()
    server.start()
    settings = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "FSSPEC_"))} | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    try:
        with mock.patch.dict(os.environ, settings, clear=True):
            remote._s3_client.cache_clear()
            server.client = boto3.Session().client("s3", endpoint_url=settings["AWS_ENDPOINT_URL"])
            server.client.create_bucket(Bucket=server.name)
            yield server
    finally:
        remote._s3_client.cache_clear()
        server.stop()
