"""Each order arrives as a POST. Any status but 2xx makes it come again."""

import json
import os
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INVOICES = f"{os.environ['DAPR_HTTP_ENDPOINT']}/v1.0/publish/bus/invoices"
HEADERS = {"Content-Type": "application/json", "Dapr-Api-Token": os.environ.get("DAPR_API_TOKEN", "")}
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Billing(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        invoice = json.dumps({"order": order["id"], "total": sum(order["prices"])}).encode()
        direct.open(urllib.request.Request(INVOICES, invoice, HEADERS)).close()
        self.send_response(204)
        self.end_headers()


class Server(ThreadingHTTPServer):
    request_queue_size = 128


Server((os.environ["HOST"], int(os.environ["PORT"])), Billing).serve_forever()
