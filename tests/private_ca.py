"""A private authority as plain `openssl req -x509` makes one, with no key usage."""

import ssl
import subprocess


class PrivateCa:
    """`file` is the authority's certificate. It has signed `certificate`, for 127.0.0.1."""

    def __init__(self, folder):
        self.file = folder / "ca.pem"
        self.certificate, self.key = folder / "server.pem", folder / "server.key"
        (folder / "names").write_text("subjectAltName=IP:127.0.0.1\n")
        for command in (
            "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=ca -keyout ca.key -out ca.pem",
            "req -newkey rsa:2048 -nodes -subj /CN=server -keyout server.key -out server.csr",
            "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 1 -days 2"
            " -extfile names -out server.pem",
        ):
            subprocess.run(
                ["openssl", *command.split()], cwd=folder, check=True, capture_output=True
            )

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        return context
