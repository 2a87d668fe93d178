"""The least that any tool must do with the photo project, on every core: python floor_files.py JUDGE_URL

It hashes, decodes and compares each photo and its thumbnail once, and posts the thumbnail. It stores nothing.
"""

import base64
import hashlib
import http.client
import io
import json
import multiprocessing
import sys
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import imagehash
from PIL import Image


@cache
def judge() -> http.client.HTTPConnection:
    return http.client.HTTPConnection(urlsplit(sys.argv[1]).netloc)


def is_alike(line: str) -> bool:
    photo = json.loads(line)["input"]["photo"]
    files = [Path(name).read_bytes() for name in (photo, photo.replace("full", "small"))]
    hashes = []
    for data in files:
        hashlib.sha256(data).hexdigest()
        with Image.open(io.BytesIO(data)) as picture:
            picture.draft("L", (96, 96))
            hashes.append(imagehash.phash(picture))
    judge().request("POST", "/v1/chat/completions", base64.b64encode(files[1]))
    json.load(judge().getresponse())
    return hashes[0] - hashes[1] <= 10


if __name__ == "__main__":
    with multiprocessing.Pool() as pool:
        sys.exit(not all(pool.map(is_alike, Path("cases.jsonl").read_text().splitlines())))
