"""Published small encoders against the libraries that they were made for. Needs sentence-transformers."""

import numpy as np

from decision import Choice, load
from decision.core.requests import make_request

TEXTS = ["I was charged twice.", "Où est ma carte ? It has been 12 days…", "退款", " padded\n", "late parcel, " * 30]
EMBEDDERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
]
STATE, OPTIONS = "I was charged twice for my order.", ["billing", "a late delivery"]
# Each with the second text of each pair, and the column that scores it.
PAIRS = {
    "cross-encoder/ms-marco-MiniLM-L6-v2": (OPTIONS, 0),
    "facebook/bart-large-mnli": ([f"This example is {each}." for each in OPTIONS], 2),
}
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def our_logits(name, options):
    with load(name) as decider:
        return decider.score([make_request(STATE, {"q": Choice(criteria=options)})])[0].scores["q"].logits


def their_logits(name, *texts):
    import transformers

    tokens = transformers.AutoTokenizer.from_pretrained(name)(*texts, padding=True, return_tensors="pt")
    return transformers.AutoModelForSequenceClassification.from_pretrained(name)(**tokens).logits.detach().numpy()


def equal():
    from sentence_transformers import SentenceTransformer

    def show(name, ours, theirs):
        print(f"{name:62} largest difference {np.abs(ours - theirs).max():.1e}", flush=True)

    for name in EMBEDDERS:
        with load(name) as decider:
            ours = np.concatenate([each.states for each in decider.scorer.embed(TEXTS)])
        show(name, ours, SentenceTransformer(name).encode(TEXTS, prompt="query: " if "e5" in name else None))
    show(CLASSIFIER, our_logits(CLASSIFIER, ["negative", "positive"]), their_logits(CLASSIFIER, STATE)[0])
    for name, (seconds, column) in PAIRS.items():
        show(name, our_logits(name, OPTIONS), their_logits(name, [STATE] * len(seconds), seconds)[:, column])


if __name__ == "__main__":
    equal()
