"""A schema registry in memory, for the user me with the password secret. Prints its port.

The schemas in its arguments have the ids from 1 up. Every third request fails. A subject takes one schema only.
"""

import base64
import itertools
import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

SCHEMAS = sys.argv[1:]
SUBJECTS: dict[str, str] = {}
REQUESTS = itertools.count()


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        schemas = {f"/schemas/ids/{number}": schema for number, schema in enumerate(SCHEMAS, 1)}
        if self.path in schemas:
            self.answer(200, {"schema": schemas[self.path]})
        else:
            self.answer(404, {"error_code": 40403, "message": "Schema not found"})

    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["schema"]
        if self.path.startswith("/compatibility"):
            self.compare(SUBJECTS.get(self.path.removeprefix("/compatibility").removesuffix("/latest")), schema)
        elif SUBJECTS.setdefault(self.path, schema) != schema:
            self.answer(409, {"error_code": 409, "message": "Schema is incompatible"})
        else:
            SCHEMAS.extend({schema} - set(SCHEMAS))
            self.answer(200, {"id": SCHEMAS.index(schema) + 1})

    def compare(self, latest, schema):
        if latest is None:
            self.answer(404, {"error_code": 40401, "message": "Subject not found"})
        else:
            self.answer(200, {"is_compatible": latest == schema})

    def answer(self, status, body):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"me:secret").decode():
            status, body = 401, {"error_code": 401, "message": "Unauthorized"}
        self.send_response(status if next(REQUESTS) % 3 else 503)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


server = HTTPServer(("127.0.0.1", 0), Registry)
print(server.server_address[1], flush=True)
server.serve_forever()
