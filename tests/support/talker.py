"""A simulated model that reasons in words about "What is A plus B?", and a server for it."""

import random
import re

from stepmine.formats import lines
from stepmine.models.common import first_stop
from stepmine.schemas.records import Completion, Finish, SampleRequest
from testbed.completions_server import CompletionsServer, on_a_thread


class Talker:
    """Its sum is off with the chance `error`. Once a sum is written, it keeps to it."""

    def __init__(self, error=0.3):
        self.error = error
        self.requests = []

    async def sample(self, request):
        self.requests.append(request)
        return [self.complete(request, request.seed + index) for index in range(request.n)]

    def complete(self, request, seed):
        text = self.write(
            request.prompt, random.Random(seed if request.temperature else request.prompt)
        )
        cut, stop = first_stop(text, request.stop)
        return Completion(text[:cut], Finish.STOP, stop, len(text[:cut].split()) + 1, 1)

    def write(self, prompt, rng):
        a, b, written = re.search(r"What is (\d+) plus (\d+)\?\n(.*)\Z", prompt, re.DOTALL).groups()
        total = int(a) + int(b) + (rng.random() < self.error) * rng.choice([1, 2, 3])
        sums = re.findall(r"makes (\d+)", written)
        total, lead = (sums[-1] if sums else total), written.rpartition("\n")[2]
        verb = rng.choice(["Adding", "Summing", "Joining", "Counting", "Merging", "Totalling"])
        work, answer = f"{verb} {a} and {b} makes {total}.", f"{lines.ANSWER} {total}."
        if lead in (lines.SUBQUESTION, lines.LAST_SUBQUESTION):
            return f" what does {verb.lower()} give?\n\n"
        if lead == lines.SUBANSWER:
            is_last = sums or lines.LAST_SUBQUESTION in written
            return f" {work}{f' {answer}' * bool(is_last)}\n\n"
        if lead == lines.CONDITIONS:
            return f" (1) There are {a} and {b}. Find their sum.\n\n"
        if lead == lines.ANSWER:
            return f" {total}.\n\n"
        if lead:
            return f" {work}\n{answer}\n\n"
        return f"{answer}\n\n" if sums else f"{work}\n{answer}\n\n"


class _Server(CompletionsServer):
    def _choice(self, body, index, room):
        if body["max_tokens"] == 1:
            return super()._choice(body, index, room)
        request = SampleRequest(body["prompt"], 0, 0, 1, body["temperature"], stop=body["stop"])
        made = self.talker.complete(request, body["seed"] + index)
        choice = {"index": index, "text": made.text, "tokens": made.generated_tokens}
        return choice | {"finish_reason": "stop", "stop_reason": made.stop}


def serving(talker=None, **quirks):
    server = _Server(**quirks)
    server.talker = talker or Talker()
    return on_a_thread(server)
