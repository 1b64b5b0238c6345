"""A format of your own: steps in words, one a line."""

from stepmine import Action, Completion, Finish, Format, MalformedStep, Step


class NumberedSteps(Format):
    tuned_prompt = "Write numbered steps, one a line, and then 'Answer:'.\nProblem: {question}\n"
    stop = ("\n",)
    runs_code = False

    def parse(self, completion: Completion, after: Action) -> Step:
        line = completion.text.strip()
        if completion.finish is Finish.LENGTH or not line:
            raise MalformedStep("It is empty or cut off.")
        answer = line.removeprefix("Answer:").strip() if line.startswith("Answer:") else None
        return Step(Action.TEXT, line, is_last=answer is not None, answer=answer)

    def render(self, step: Step, after: Action) -> str:
        return step.reasoning + "\n"

    def read(self, action: Action, text: str) -> Step:
        return Step(action, text.strip())
