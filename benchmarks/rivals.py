"""What the fast path is measured against. Each is called with a state and wire-format questions."""

import json

import torch

from decision.core.questions import as_text
from decision.core.wire_questions import parse_questions
from decision.loading.engines import local as local_engine
from decision.loading.options import ModelOptions


def plain(model, device="cpu", dtype=torch.float32):
    """transformers on the default prompts: a request's prompts as one padded batch, and only the letters' logits."""
    from transformers import AutoModelForCausalLM, logging

    logging.disable_progress_bar()
    options = ModelOptions(model=str(model))
    local = local_engine.Plan(options).model
    network = AutoModelForCausalLM.from_pretrained(local.checkpoint.folder, dtype=dtype).to(device).eval()
    letters, layout = network.lm_head.weight[local.label_ids].float(), local.readout.format
    # Told that only the last position counts, Gemma 4 runs its last layers there alone. That needs padding on the left.
    trims = bool(getattr(network.config.get_text_config(), "num_kv_shared_layers", 0))
    side, more = ("left", {"logits_to_keep": 1}) if trims else ("right", {})

    @torch.inference_mode()
    def decide(state, questions):
        asked, evidence = parse_questions(questions).values(), layout.render_state(state)
        texts = [local.tokenizer.text(layout.render(evidence, question, question.options)) for question in asked]
        batch = local.tokenizer.raw(texts, padding=True, padding_side=side, return_tensors="pt").to(device)
        ids, mask = batch["input_ids"], batch["attention_mask"]
        hidden = network.model(input_ids=ids, attention_mask=mask, use_cache=False, **more).last_hidden_state
        logits = hidden[torch.arange(len(ids)), -1 if trims else mask.sum(1) - 1].float() @ letters.T
        return [row[: len(question.options)].softmax(0).tolist() for row, question in zip(logits, asked, strict=True)]

    return decide


def _options(question):
    return [f"{option.id}: {option.description}" if option.description else option.id for option in question.options]


def brier(model):
    """pip install brier==0.2.0. Its own prompt, with no debiasing passes."""
    import brier
    from brier.backends.hf import HFBackend

    decider = brier.Decider(HFBackend(model, device="cpu", dtype="float32"))

    def convert(name, question):
        text = as_text(question.instructions)
        if question.type == "score":
            return brier.Score(text, len(question.options), name=name, labels=list(question.criteria))
        return (
            brier.Noul(text, name=name)
            if question.type == "noul"
            else brier.Choice(text, _options(question), name=name)
        )

    return lambda state, questions: decider.decide(
        json.dumps(state), [convert(*named) for named in parse_questions(questions).items()], level="raw"
    )


def anyjev(model):
    """pip install anyjev==0.3.0 accelerate. Its own prompt, with no debiasing passes."""
    from anyjev import Decider, Question
    from anyjev.backends.hf import HFBackend

    decider = Decider(HFBackend(model, device="cpu", dtype="float32"), level="raw")

    def convert(name, question):
        text = as_text(question.instructions)
        if question.type == "score":
            return Question.score(text, name=name, levels=list(question.criteria))
        return Question.noul(text, name) if question.type == "noul" else Question.choice(text, _options(question), name)

    return lambda state, questions: decider.decide(
        json.dumps(state), [convert(*named) for named in parse_questions(questions).items()]
    )
