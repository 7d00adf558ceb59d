"""Refuses every POST over TLS, as OSS does a wrong key: refuser.py IDENTITY_PEM. Prints its port.

The head of each request is added to the file named requests.
"""

import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REFUSAL = b"<Error><Code>InvalidAccessKeyId</Code><Message>No such key.</Message></Error>"


class Refuser(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with open("requests", "a") as requests:
            print(self.requestline, self.headers, sep="\n", file=requests)
        self.send_response(403)
        self.send_header("Content-Length", str(len(REFUSAL)))
        self.end_headers()
        self.wfile.write(REFUSAL)

    def log_message(self, *_):
        pass


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[1])
server = ThreadingHTTPServer(("127.0.0.1", 0), Refuser)
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_address[1], flush=True)
server.serve_forever()
