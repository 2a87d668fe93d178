"""A stand-in for a vision model, so that the example runs offline: python judge.py [--port 8799]

It speaks OpenAI's chat API on loopback. It is no model and ignores the rubric: it counts the pixels of the last
attached image, and passes a caption that names their commonest colour and no other.
"""

import argparse
import base64
import io
import json
import re
import sys
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

# Each colour, and the hue in degrees at which it ends.
BANDS = [("red", 15), ("orange", 40), ("yellow", 75), ("green", 175), ("blue", 250), ("purple", 330), ("red", 361)]


def commonest_colour(image):
    """Its name, and its share of the coloured pixels."""
    _, saturation, _ = (hsv := image.convert("RGB").convert("HSV")).split()
    coloured = saturation.point(lambda level: 255 if level > 100 else 0)
    counts = Counter()
    for hue, count in enumerate(hsv.getchannel("H").histogram(coloured)):
        counts[next(name for name, end in BANDS if hue * 360 / 255 < end)] += count
    name, count = counts.most_common(1)[0]
    return (name, count / counts.total()) if count else ("grey", 0)


def judge(request):
    text, *images = request["messages"][0]["content"]
    output = json.loads(text["text"].rpartition("\nOutput:\n")[2].partition("\n\nReturn exactly")[0])
    data = base64.b64decode(images[-1]["image_url"]["url"].partition(",")[2])
    colour, share = commonest_colour(Image.open(io.BytesIO(data)))
    named = set(re.findall(r"\w+", output["caption"].lower())) & {name for name, _ in BANDS}
    said = " and ".join(sorted(named)) or "no colour"
    rationale = f"{share:.0%} of the coloured pixels are {colour}; the caption says {said}."
    return {"pass": named == {colour}, "rationale": rationale}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            verdict = judge(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        except (LookupError, TypeError, ValueError, AttributeError, OSError):
            self.reply(400, {"error": {"message": "The stand-in judge needs an image, and an output with a caption."}})
            return
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": json.dumps(verdict)}}
        self.reply(200, {"object": "chat.completion", "model": "pixel-counter", "choices": [choice]})

    def reply(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        """Stay quiet: the stand-in often shares a terminal with the run."""


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--port", type=int, default=8799, help="0 picks a free port (default: 8799)")
    port = parser.parse_args().port
    try:
        server = Server(("127.0.0.1", port), Handler)
    except (OSError, OverflowError) as error:
        sys.exit(f"Cannot listen on port {port}: {error}. If the stand-in is already running, use that one.")
    # One write, since a reader may close the pipe after the first line.
    print(f"http://127.0.0.1:{server.server_port}/v1\nThis stand-in judge is no model: it counts pixels.\n", end="")
    sys.stdout.flush()
    with server, suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
