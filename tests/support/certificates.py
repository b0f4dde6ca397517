"""A certificate authority of the test's own."""

from tests.support.tools import run

_KEY = ("-newkey", "rsa:2048", "-nodes", "-days", "2")


class Authority:
    def __init__(self, folder):
        folder.mkdir()
        self._folder, self.ca, self._key = folder, folder / "ca.pem", folder / "ca.key"
        usage = ("-addext", "keyUsage=critical,keyCertSign")
        made = run("openssl", "req", "-x509", *_KEY, *usage, "-subj", "/CN=CA", "-keyout", self._key, "-out", self.ca)
        made.check_returncode()

    def issue(self, name):
        """The settings' `certificate`, `key` and `ca` for a peer at 127.0.0.1."""
        certificate, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        extensions = ("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE")
        signed = ("-CA", self.ca, "-CAkey", self._key, "-subj", f"/CN={name}", "-keyout", key, "-out", certificate)
        run("openssl", "req", "-x509", *_KEY, *extensions, *signed).check_returncode()
        return {"certificate": certificate, "key": key, "ca": self.ca}
