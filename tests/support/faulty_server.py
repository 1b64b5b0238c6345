"""The simulated policy behind a server whose text and replies a test can spoil."""

from dataclasses import replace

from aiohttp import web

from stepmine.formats import markers
from stepmine.models.common import first_stop
from stepmine.schemas.records import SampleRequest
from testbed.completions_server import CompletionsServer, on_a_thread
from testbed.simulation.policy import complete, count_tokens

MARKER_TOKENS = dict(enumerate(markers.STOPS, 50_000))


class FaultyServer(CompletionsServer):
    def __init__(self, write=None, reply=None, detokenizes=True, **quirks):
        """`write(prompt, text)` changes what the model writes, and `reply(choice)` a choice."""
        super().__init__(**quirks)
        self.write, self.reply, self.detokenizes = write, reply, detokenizes

    def _choice(self, body, index, room):
        if body["max_tokens"] == 1:
            return super()._choice(body, index, room)
        asked = SampleRequest(body["prompt"], body["seed"] + index, body["max_tokens"])
        (made,) = complete(replace(asked, stop=tuple(body["stop"])))
        text = made.text + (made.stop or "")
        if made.stop == markers.END_OF_CODE:
            text += f"\n{markers.OUTPUT}a made-up output"
        sound = text
        text = self.write(body["prompt"], sound) if self.write else sound
        cut, stop = first_stop(text, body["stop"]) or (len(text), None)
        choice = {
            "index": index,
            "text": text[:cut],
            "tokens": made.generated_tokens if text == sound else count_tokens(text[:cut]) + 1,
            "finish_reason": "length" if not stop and len(text) > 300 else "stop",
            "stop_reason": stop,
        }
        return self.reply(choice) if self.reply else choice

    async def _detokenize(self, request):
        if not self.detokenizes:
            raise web.HTTPNotFound
        return web.json_response({"prompt": MARKER_TOKENS[(await request.json())["tokens"][0]]})


def serving(*args, **quirks):
    return on_a_thread(FaultyServer(*args, **quirks))


def job_for(*servers, **sections):
    urls = [server.url for server in servers]
    job = {
        "policy": servers[0].model | {"url": urls, "prompt": "tuned", "max_step_tokens": 128},
        "search": {"rollouts": 6, "candidates": 3},
    }
    return job | {name: job.get(name, {}) | section for name, section in sections.items()}
