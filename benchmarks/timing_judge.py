"""A judge that passes everything after a delay, on loopback, and notes when each call began. It is no model."""

import asyncio
import json
import threading
import time
from typing import Self

_ANSWER = {"role": "assistant", "content": json.dumps({"pass": True, "rationale": "A fixed answer, for timing."})}
_BODY = json.dumps(
    {
        "model": "timing",
        "choices": [{"index": 0, "message": _ANSWER, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }
).encode()
_RESPONSE = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(_BODY), _BODY)


class TimingJudge:
    """Bare asyncio streams, since every cycle that the server takes is one that the timed command lacks."""

    def __init__(self, delay_s: float = 0) -> None:
        self.delay_s = delay_s
        self.calls: list[float] = []
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", backlog=512))
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._server.close)

    def per_second(self) -> float:
        """From the first request to the last answer."""
        return len(self.calls) / (self.calls[-1] + self.delay_s - self.calls[0])

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                self.calls.append(time.monotonic())
                await asyncio.sleep(self.delay_s)
                writer.write(_RESPONSE)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()
