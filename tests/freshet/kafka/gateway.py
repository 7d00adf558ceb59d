"""Stands in front of a broker and adds TLS, SASL and lost commits: gateway.py BROKER_PORT PROTOCOL. Prints its port.

It works in the current folder. TLS takes server.pem, and asks for a certificate if there is a clients.pem. While
there is a file named hold, a request to end a transaction is dropped, and its id is added to the file named held.
"""

import base64
import contextlib
import hashlib
import hmac
import socket
import socketserver
import ssl
import struct
import sys
from pathlib import Path

METADATA, FIND_COORDINATOR, HANDSHAKE, API_VERSIONS, END_TRANSACTION, AUTHENTICATE = 3, 10, 17, 18, 26, 36
BROKER_PORT, PROTOCOL = int(sys.argv[1]), sys.argv[2]
USER, PASSWORD = "me", "open, sesame"


def receive(stream):
    (length,) = struct.unpack(">i", stream.read(4))
    return stream.read(length)


def framed(message):
    return struct.pack(">i", len(message)) + message


def string(message):
    (length,) = struct.unpack_from(">h", message)
    return message[2 : 2 + length].decode(), message[2 + length :]


def with_sasl(reply):
    """Adds the two SASL requests to a reply of ApiVersions v3."""
    end = 7 + 7 * (reply[6] - 1)
    kept = [reply[at : at + 7] for at in range(7, end, 7) if reply[at + 1] not in (HANDSHAKE, AUTHENTICATE)]
    entries = [*kept, struct.pack(">hhhb", HANDSHAKE, 0, 1, 0), struct.pack(">hhhb", AUTHENTICATE, 0, 0, 0)]
    return reply[:6] + bytes([len(entries) + 1]) + b"".join(entries) + reply[end:]


class Client(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError, struct.error), socket.create_connection(("127.0.0.1", BROKER_PORT)) as broker:
            self.serve(tls().wrap_socket(self.request, server_side=True) if "SSL" in PROTOCOL else self.request, broker)

    def serve(self, client, broker):
        self.is_known, self.transcript = "SASL" not in PROTOCOL, ""
        requests, replies = client.makefile("rb"), broker.makefile("rb")
        while request := receive(requests):
            key, (_, body) = request[1], string(request[8:])
            if key == HANDSHAKE:
                self.mechanism = string(body)[0]
                reply = request[4:8] + struct.pack(">hi", 0, 0)
            elif key == AUTHENTICATE:
                answer = self.authenticate(body[4:].decode())
                reply = request[4:8] + struct.pack(">hh", 58 if answer is None else 0, -1) + framed(answer or b"")
            elif key != API_VERSIONS and not self.is_known:
                return
            elif key == END_TRANSACTION and Path("hold").exists():
                with open("held", "a") as held:
                    print(string(body)[0], file=held)
                return
            else:
                broker.sendall(framed(request))
                reply = adjusted(key, receive(replies))
            client.sendall(framed(reply))

    def authenticate(self, said):
        if self.mechanism == "PLAIN":
            self.is_known = said == f"\0{USER}\0{PASSWORD}"
            return b"" if self.is_known else None
        if not self.transcript:
            challenge = f"r={said.split(',r=')[1]}more,s={base64.b64encode(b'salt').decode()},i=4096"
            self.transcript = f"{said[3:]},{challenge}"
            return challenge.encode() if said.startswith(f"n,,n={USER},") else None
        digest = "sha" + self.mechanism[-3:]
        last, proof = said.split(",p=")
        transcript = f"{self.transcript},{last}".encode()
        salted = hashlib.pbkdf2_hmac(digest, PASSWORD.encode(), b"salt", 4096)
        client_key, server_key = (hmac.digest(salted, name, digest) for name in (b"Client Key", b"Server Key"))
        mask = hmac.digest(hashlib.new(digest, client_key).digest(), transcript, digest)
        self.is_known = base64.b64decode(proof) == bytes(a ^ b for a, b in zip(client_key, mask, strict=True))
        return b"v=" + base64.b64encode(hmac.digest(server_key, transcript, digest)) if self.is_known else None


def adjusted(key, reply):
    if key in (METADATA, FIND_COORDINATOR):
        return reply.replace(*(b"127.0.0.1" + struct.pack(">i", port) for port in (BROKER_PORT, PORT)))
    return with_sasl(reply) if key == API_VERSIONS else reply


def tls():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem")
    if Path("clients.pem").exists():
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations("clients.pem")
    return context


socketserver.ThreadingTCPServer.request_queue_size = 128
server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Client)
PORT = server.server_address[1]
print(PORT, flush=True)
server.serve_forever()
