"""Questions that any usable model gets right. Model-written and model-labelled."""

import PIL.Image
import PIL.ImageDraw

from decision.core.questions import Choice, Noul, Question, Score
from decision.core.requests import Request, make_request


def _choice(instructions: str, options: str) -> Choice:
    return Choice(instructions=instructions, criteria=options.split())


# Right answers fall evenly on every letter, so that favouring one letter earns no more than chance.
_TRIVIAL: list[tuple[str, Question, str]] = [
    ("The bicycle is red.", _choice("What colour is the bicycle?", "red green blue yellow"), "red"),
    ("Anna lives in Paris.", _choice("Where does Anna live?", "Tokyo Paris Cairo Lima"), "Paris"),
    ("The meeting is on Friday.", _choice("When is the meeting?", "Monday Tuesday Friday Sunday"), "Friday"),
    ("Tom ordered a pizza.", _choice("What did Tom order?", "soup salad rice pizza"), "pizza"),
    ("Our pet is a dog.", _choice("What is the pet?", "dog cat fish parrot"), "dog"),
    ("She plays the piano.", _choice("Which instrument does she play?", "drums piano violin flute"), "piano"),
    ("He travels by train.", _choice("How does he travel?", "car boat train plane"), "train"),
    ("The table is made of wood.", _choice("What is the table made of?", "glass steel stone wood"), "wood"),
    ("The door is open.", Noul(instructions="Is the door open?"), "yes"),
    ("The shop is closed today.", Noul(instructions="Is the shop open today?"), "no"),
    ("The invoice has been paid in full.", Noul(instructions="Has the invoice been paid?"), "yes"),
    ("It is dry and sunny outside.", Noul(instructions="Is it raining?"), "no"),
]
TRIVIAL_REQUESTS = [Request(state, {"probe": question}) for state, question, _ in _TRIVIAL]
TRIVIAL_ANSWERS = [answer for _, _, answer in _TRIVIAL]

# Branches from one state, so that a fault in sharing a prefix shows.
BRANCHING_REQUEST = Request(
    {"order": 4417, "message": "The lamp arrived on Monday with a cracked base. Please send another one."},
    {
        "topic": _choice("What is the message about?", "damage payment delay"),
        "replace": Noul(instructions="Does the customer want a replacement?"),
        "mood": Score(instructions="How upset is the customer?", criteria=["calm", "annoyed", "furious"]),
    },
)

SHAPES = ("circle", "square", "triangle")


def shape_request(shape: str) -> Request:
    picture = PIL.Image.new("RGB", (256, 256), "white")
    draw = PIL.ImageDraw.Draw(picture)
    if shape == "triangle":
        draw.polygon([(128, 48), (48, 208), (208, 208)], fill="black")
    else:
        (draw.ellipse if shape == "circle" else draw.rectangle)((48, 48, 208, 208), fill="black")
    return make_request("", {"probe": _choice("What shape is in the image?", " ".join(SHAPES))}, picture)
