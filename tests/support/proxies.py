"""Proxies on loopback. Whatever host a client asks for, they connect to one loopback port and nowhere else."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Proxy(socketserver.ThreadingTCPServer):
    """Speaks SOCKS5, CONNECT and plain HTTP proxying. `asked` has each host or request line, `heads` each HTTP head."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.port, self.asked, self.heads = port, [], []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        client = self.request
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.port)) as origin:
            origin.sendall(self._greet(client, client.recv(65536)))
            while True:
                source = select.select([client, origin], [], [])[0][0]
                data = source.recv(65536)
                if not data:
                    return
                (origin if source is client else client).sendall(data)

    def _greet(self, client, first):
        """Answers the handshake, and returns what is meant for the origin."""
        if first[:1] == b"\x05":
            client.sendall(b"\x05\x00")
            self.server.asked.append(client.recv(512)[5:-2].decode())
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))
            return b""
        method, target, rest = first.split(b" ", 2)
        self.server.asked.append(f"{method.decode()} {target.decode()}")
        self.server.heads.append(first.partition(b"\r\n\r\n")[0].decode())
        if method == b"CONNECT":
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            return b""
        return b" ".join([method, b"/" + target.split(b"/", 3)[3], rest])
