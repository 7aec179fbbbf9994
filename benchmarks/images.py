"""Three questions about one image against one, and their answers against those of separate prompts.

Run from the project's root: python -m benchmarks.images [--model MODEL] [--rounds N]

Every timed request has an image that no cache has seen. Exits 1 if three questions take over 1.4 times as long as one,
or if a probability is more than 1e-4 from plain transformers', asked one question at a time.
"""

import argparse
import sys
import time
from itertools import count
from statistics import median

from PIL import Image, ImageDraw

from decision import Choice, Noul, load

MOST_RATIO, MOST_GAP = 1.4, 1e-4
QUESTIONS = {
    "shape": Choice(instructions="What shape is in the image?", criteria=["circle", "square", "triangle"]),
    "colour": Choice(instructions="What colour is the shape?", criteria=["red", "green", "blue"]),
    "plain": Noul(instructions="Is the background plain?"),
}
STATE = "A photo that a customer sent with their ticket."


def circle(number):
    picture = Image.new("RGB", (512, 512), "white")
    ImageDraw.Draw(picture).ellipse((100, 100, 400 + number, 400 + number), fill="red")
    return picture


def timed(decider, questions, picture):
    start = time.perf_counter()
    response = decider.decide(STATE, questions, images=picture)
    return time.perf_counter() - start, response


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    pictures, first = map(circle, count()), {"shape": QUESTIONS["shape"]}
    seconds = {"one question": [], "three questions": []}
    with load(arguments.model, precision="float32") as decider:
        timed(decider, QUESTIONS, next(pictures))  # Loads the tower.
        for _ in range(arguments.rounds):
            seconds["one question"].append(timed(decider, first, next(pictures))[0])
            took, together = timed(decider, QUESTIONS, picture := next(pictures))
            seconds["three questions"].append(took)
    with load(arguments.model, precision="float32", backend="reference") as reference:
        reference.decide("", first)
        apart = {name: timed(reference, {name: question}, picture) for name, question in QUESTIONS.items()}

    for name, each in seconds.items():
        print(f"{name}: median {median(each):.2f} s, from {min(each):.2f} to {max(each):.2f}")
    print(f"three separate prompts in transformers, once: {sum(took for took, _ in apart.values()):.2f} s")
    ratio = median(seconds["three questions"]) / median(seconds["one question"])
    gap = max(
        abs(probability - together.answers[name].probabilities[option])
        for name, (_, response) in apart.items()
        for option, probability in response.answers[name].probabilities.items()
    )
    print(f"three against one: {ratio:.2f}× (at most {MOST_RATIO})")
    print(f"largest difference in probability from separate prompts: {gap:.1e} (at most {MOST_GAP:g})")
    print("answers:", ", ".join(f"{name} {answer.option}" for name, answer in together.answers.items()))
    return int(ratio > MOST_RATIO or gap > MOST_GAP)


if __name__ == "__main__":
    sys.exit(main())
