import stat
import sys
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from distributed import Security

from distsparse.cli.app import main
from distsparse.jobs.dask.certificates import make_certificates


def test_a_certificate_is_from_its_own_authority_and_lasts_as_asked():
    ours, theirs = make_certificates(days=30), make_certificates(days=30)
    certificate = x509.load_pem_x509_certificate(ours["tls.crt"])
    certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(ours["ca.crt"]))
    with pytest.raises(InvalidSignature):
        certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(theirs["ca.crt"]))
    assert not certificate.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    assert timedelta(29) < certificate.not_valid_after_utc - datetime.now(UTC) <= timedelta(30)


def test_files_are_private_and_never_replaced(tmp_path, capsys):
    folder = tmp_path / "tls"
    assert main(["certificates", "-o", str(folder)]) == 0
    authority, certificate, key = sorted(folder.iterdir())
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    security = Security(
        tls_ca_file=str(authority), tls_client_cert=str(certificate), tls_client_key=str(key)
    )
    assert security.get_connection_args("client")["ssl_context"].cert_store_stats()["x509_ca"] == 1

    before = key.read_bytes()
    authority.unlink()
    assert main(["certificates", "-o", str(folder)]) == 2
    assert "tls.crt exists" in capsys.readouterr().err
    assert (key.read_bytes(), authority.exists()) == (before, False)


def test_the_key_is_not_shown_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["certificates"]) == 2
    assert capsys.readouterr().out == ""
