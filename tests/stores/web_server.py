"""A web server on loopback that wants an exact signature, knows no ranges, and can fail."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

QUERY = "Credential=made%2Fup&Signature=SECRET%2B1/x%3D"


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        if self.server.failures > 0:
            self.server.failures -= 1
            return self.send_error(500)
        # As on S3, a link is signed for one method.
        is_signed = self.path.endswith(f"?{QUERY}") and self.command == "GET"
        if not (is_signed or "Authorization" in self.headers):
            return self.send_error(403)
        return super().send_head()

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.failures, server.host = 0, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
