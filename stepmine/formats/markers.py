"""The markers of the published rStar-Math data, so that models tuned on it work unchanged."""

CODE = "<code>"
END_OF_STEP = "<end_of_step>"
END_OF_CODE = "<end_of_code>"
OUTPUT = "<output>"
END_OF_OUTPUT = "<end_of_output>"
ANSWER = "<answer>"
END_OF_ANSWER = "<end_of_answer>"
USER = "<|user|>"
ASSISTANT = "<|assistant|>"

MARKERS = (
    CODE,
    END_OF_STEP,
    END_OF_CODE,
    OUTPUT,
    END_OF_OUTPUT,
    ANSWER,
    END_OF_ANSWER,
    USER,
    ASSISTANT,
)

STOPS = (END_OF_STEP, END_OF_CODE, END_OF_ANSWER, OUTPUT)
"""Where sampling stops. OUTPUT is here because only the sandbox may write an output."""
FALLBACK_STOPS = (END_OF_STEP, END_OF_ANSWER, OUTPUT)
"""Without END_OF_CODE, which then shows in the text. OUTPUT follows it at once."""


def has_marker(text: str) -> bool:
    return "<" in text and any(marker in text for marker in MARKERS)
