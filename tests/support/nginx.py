"""nginx as a reverse proxy that ends HTTPS, and a certificate for it."""

import ipaddress
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
needs_nginx = pytest.mark.skipif(not NGINX, reason="needs nginx")


@contextmanager
def reverse_proxy(folder, certificate, ports, settings=""):
    """`ports` has the port on 127.0.0.1 behind each public address. `settings` go into every `location`."""
    folder.mkdir()
    cert, key = certificate
    servers = [
        f"server {{ listen {urlsplit(url).netloc} ssl; "
        f"location / {{ proxy_pass http://127.0.0.1:{port}; {settings} }} }}"
        for url, port in ports.items()
    ]
    scratch = [f"{name}_temp_path {folder};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")]
    http = ["access_log off;", f"ssl_certificate {cert};", f"ssl_certificate_key {key};", *scratch, *servers]
    config = folder / "nginx.conf"
    config.write_text(f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ {' '.join(http)} }}")
    with subprocess.Popen([NGINX, "-p", folder, "-c", config, "-e", folder / "error.log"]) as process:
        try:
            # It writes this file once it listens.
            while not (folder / "nginx.pid").exists():
                assert process.poll() is None, (folder / "error.log").read_text()
                time.sleep(0.02)
            yield
        finally:
            process.terminate()


def free_address(host):
    with socket.create_server((host, 0)) as probe:
        return f"https://{host}:{probe.getsockname()[1]}"


def self_signed(folder, *hosts):
    """The paths of a certificate for these addresses, and of its key."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day, pem = datetime.now(UTC), timedelta(days=1), serialization.Encoding.PEM
    draft = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(host)) for host in hosts])
    signed = draft.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
    (folder / "cert.pem").write_bytes(signed.public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "key.pem").write_bytes(private)
    return folder / "cert.pem", folder / "key.pem"
