"""A Reins webhook agent for Python 3.9 or later. Replace work(), and run it:

    REINS_SECRET=whsec_... PORT=8787 python3 webhook_agent.py
"""

import base64
import hmac
import json
import os
import sys
import threading
import time
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def work(job, progress):
    """Returns the answer, or raises to fail the task.

    job has "task", "session_id" and perhaps "images". Long work should call
    progress() now and then: by default Reins gives up after 30 silent minutes.
    """
    return "You said: " + job["task"]


SECRET = os.environ.get("REINS_SECRET", "").strip()
KEY = base64.b64decode(SECRET.removeprefix("whsec_")) if SECRET.startswith("whsec_") else b""
MAX_BODY_BYTES = 40 << 20  # room for a task with four images
MAX_SEEN = 10_000
TOLERANCE_SECONDS = 5 * 60
CALLBACK_TRIES = 65  # about half an hour

seen = {}  # in the order of arrival
seen_lock = threading.Lock()


def is_signed(headers, body):
    """Checks a Standard Webhooks signature, over the bytes as they arrived."""
    timestamp = headers.get("webhook-timestamp", "")
    if not timestamp.isdecimal() or abs(time.time() - float(timestamp)) > TOLERANCE_SECONDS:
        return False
    signed = f"{headers.get('webhook-id')}.{timestamp}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(KEY, signed, "sha256"))
    return any(hmac.compare_digest(given, expected) for given in headers.get("webhook-signature", "").encode().split())


def is_repeat(webhook_id):
    """Reins may deliver a task twice. Both deliveries have the same webhook-id."""
    with seen_lock:
        if webhook_id in seen:
            return True
        seen[webhook_id] = True
        if len(seen) > MAX_SEEN:
            del seen[next(iter(seen))]
        return False


def post(url, message, tries=1):
    """Posts to Reins, and retries while it is unreachable. A repeat does no harm."""
    headers = {"Content-Type": "application/json", "User-Agent": "reins-agent", "X-Runtime-Secret": SECRET}
    for n in range(tries):
        if n > 0:
            time.sleep(min(0.25 * 2**n, 30))
        try:
            with urlopen(Request(url, json.dumps(message, default=str).encode(), headers), timeout=30):
                return
        except (OSError, HTTPException) as error:
            print(f"{url}: {error}", file=sys.stderr)
            if isinstance(error, HTTPError) and error.code < 500 and error.code != 429:
                return


def run_task(job):
    def progress(event_type, detail=None):
        post(job["progress_url"], {"task_id": job["task_id"], "event": {"event_type": event_type, "detail": detail}})

    began = time.monotonic()
    try:
        progress("TASK_STARTED")
        result = {"success": True, "output": work(job, progress)}
    except Exception as error:
        result = {"success": False, "error": repr(error)}
    result.update(task_id=job["task_id"], execution_time=time.monotonic() - began)
    post(job["callback_url"], result, CALLBACK_TRIES)


class Handler(BaseHTTPRequestHandler):
    timeout = 30  # for a sender that stalls

    def do_POST(self):
        self.send_response(self.receive())
        self.send_header("Content-Length", "0")
        self.end_headers()

    def receive(self):
        """Returns the status to answer with. The task runs in the background."""
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            return 411
        if int(length) > MAX_BODY_BYTES:
            return 413
        body = self.rfile.read(int(length))
        if not is_signed(self.headers, body):
            return 401
        job = json.loads(body)
        if not is_repeat(self.headers["webhook-id"]):
            threading.Thread(target=run_task, args=(job,), daemon=True).start()
        return 202


if __name__ == "__main__":
    if not KEY:
        sys.exit("Set REINS_SECRET to the agent's secret: `reins agents secret ID` makes one.")
    server = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT") or 8787)), Handler)
    print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
