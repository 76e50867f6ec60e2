import os
import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import wait_until
from turnkeep.testing.processes import HOST, Child, free_port, is_listening


@dataclass
class Certificates:
    """An authority, and one certificate from it for 127.0.0.1 that serves both ends."""

    authority: Path
    certificate: Path
    key: Path


@pytest.fixture
def certificates(tmp_path):
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))

    def issue(name, subject_key, *extensions):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=authority"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=subject_key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(hours=1),
            not_valid_after=now + timedelta(hours=1),
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        path = tmp_path / f"{name}.pem"
        path.write_bytes(builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
        return path

    signs_certificates = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
    authority_id = x509.SubjectKeyIdentifier.from_public_key(authority_key.public_key())
    issuer_id = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(authority_id)
    (tmp_path / "key.pem").write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return Certificates(
        issue("authority", authority_key, x509.BasicConstraints(True, None), signs_certificates, authority_id),
        issue("holder", key, x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))]), issuer_id),
        tmp_path / "key.pem",
    )


@pytest.fixture
def nginx(tmp_path):
    """Starts nginx with the body of a `server` block, and gives its address."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip("nginx is not installed")

    def start(server, *, port=None, listen=""):
        port = port or free_port()
        temp_paths = (f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        config = tmp_path / "nginx.conf"
        config.write_text(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
            f"http {{ access_log off; {' '.join(temp_paths)} server {{ listen {HOST}:{port} {listen}; {server} }} }}"
        )
        log = tmp_path / "nginx.log"
        child = Child([program, "-p", tmp_path, "-c", config, "-e", "stderr"], log=log)
        running.callback(child.kill)
        wait_until(lambda: child.exit_code is not None or is_listening(port))
        assert child.exit_code is None, log.read_text()
        return f"{HOST}:{port}"

    with ExitStack() as running:
        yield start
