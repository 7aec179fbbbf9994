"""A model with a LoRA adapter in training: its letter logits, its optimiser, and their state as tensors."""

import re
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForImageTextToText
from transformers.pytorch_utils import Conv1D

from decision.backends.pytorch.adapters import require_peft
from decision.backends.pytorch.attention import any_shapes, in_foreign_code
from decision.backends.pytorch.fast.architecture import describe, is_hybrid, unsupported_feature
from decision.backends.pytorch.hardware import Placement, respect_cpu_quota
from decision.backends.pytorch.pretrained import answer_arguments, load_model
from decision.backends.pytorch.tower import Tower
from decision.backends.pytorch.weights import Weights
from decision.backends.vision import Pictured
from decision.loading.adapter_folder import PEFT_CONFIG, PEFT_WEIGHTS
from decision.loading.checkpoints.letters import LetterModel
from decision.support.errors import ModelError
from decision.support.packing import packed
from decision.train.lessons import Lesson

RANK = 16

_PASS_TOKENS = 2048  # Before sharing. Bounds the activations that a backward pass keeps.
_TOWER = re.compile("vis|audio")
_LAYER = re.compile(r"(.*?)\.(\d+)\.")


class LoraModel:
    def __init__(self, model: LetterModel, placement: Placement, seed: int, *, images: bool = False) -> None:
        peft = require_peft("--method lora")
        respect_cpu_quota()
        self._device = placement.device
        self._label_ids = model.label_ids
        self._network = _load_network(model, placement, images=images)
        self._vision = vision = model.tokenizer.vision if images else None
        self._tower = (
            Tower(Weights(model.checkpoint, placement), vision) if vision and vision.features_suffice else None
        )
        causal = not (model.config.is_encoder_decoder or images or unsupported_feature(model.checkpoint, model.config))
        self._architecture = describe(model.config) if causal else None
        settings = peft.LoraConfig(
            r=RANK,
            lora_alpha=2 * RANK,
            target_modules=_upper_layers(self._network),
            task_type="SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM",
        )
        with torch.random.fork_rng([]), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.default_generator.manual_seed(seed)
            self._peft = peft.get_peft_model(self._network, settings).eval()
        settings.base_model_name_or_path, settings.revision = model.checkpoint.name, model.checkpoint.commit
        self._trained = {name: each for name, each in self._network.named_parameters() if each.requires_grad}
        self._optimiser = torch.optim.AdamW(self._trained.values(), betas=(0.9, 0.98), weight_decay=0)

    def learn(self, lessons: Sequence[Lesson], learning_rate: float) -> tuple[float, float]:
        """One step. Gives the loss and the accuracy before it."""
        self._optimiser.zero_grad()
        loss = accuracy = 0.0
        with _guarded():
            for part in _passes(lessons):
                losses, right = self._judge(part)
                (losses.sum() / len(lessons)).backward()
                loss += losses.sum().item() / len(lessons)
                accuracy += right.sum().item() / len(lessons)
        if not torch.isfinite(nn.utils.clip_grad_norm_(self._trained.values(), 1.0)):
            raise ModelError("training diverged. Start again with a lower --learning-rate, or --precision float32.")
        self._optimiser.param_groups[0]["lr"] = learning_rate
        self._optimiser.step()
        return loss, accuracy

    def validate(self, lessons: Sequence[Lesson]) -> tuple[float, float]:
        """The mean loss and accuracy."""
        with torch.no_grad(), _guarded():
            losses, right = zip(*map(self._judge, _passes(lessons)), strict=True)
        return torch.cat(losses).mean().item(), torch.cat(right).mean().item()

    def weights(self) -> dict[str, Tensor]:
        return {name: each.detach().to("cpu", copy=True) for name, each in self._trained.items()}

    def set_weights(self, weights: Mapping[str, Tensor]) -> None:
        for name, each in self._trained.items():
            each.data.copy_(weights[name])

    def moments(self) -> dict[str, Tensor]:
        state = self._optimiser.state_dict()["state"]
        return {f"{index}.{key}": value.cpu() for index, entry in state.items() for key, value in entry.items()}

    def set_moments(self, moments: Mapping[str, Tensor]) -> None:
        state: defaultdict[int, dict[str, Tensor]] = defaultdict(dict)
        for name, value in moments.items():
            index, _, key = name.partition(".")
            state[int(index)][key] = value.clone()
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": dict(state)})

    def peft_files(self) -> tuple[bytes, bytes]:
        """The config and the weights, as peft saves them."""
        with tempfile.TemporaryDirectory() as folder:
            self._peft.save_pretrained(folder, save_embedding_layers=False)
            return Path(folder, PEFT_CONFIG).read_bytes(), Path(folder, PEFT_WEIGHTS).read_bytes()

    def _judge(self, lessons: Sequence[Lesson]) -> tuple[Tensor, Tensor]:
        """[lessons] twice: the cross-entropy over the letters, and the share of orders answered rightly."""
        logits = self.label_logits([ids for lesson in lessons for ids in lesson.sequences])
        losses, right = [], []
        for lesson, rows in zip(lessons, logits.split([len(each.sequences) for each in lessons]), strict=True):
            answers, shown = torch.tensor(lesson.answers, device=self._device), rows[:, : lesson.letters]
            losses.append(nn.functional.cross_entropy(shown, answers))
            right.append((shown.argmax(dim=1) == answers).float().mean())
        return torch.stack(losses), torch.stack(right)

    def label_logits(self, sequences: Sequence[list[int]]) -> Tensor:
        """[sequences, labels] in float32, with gradients."""
        # One mask shapes a batch as a tree only where every layer is plain attention at these lengths.
        if self._architecture and self._architecture.is_plain_up_to(max(map(len, sequences))):
            arguments = {name: each.to(self._device) for name, each in _as_tree(sequences).items()}
            logits: Tensor = self._network(**arguments, use_cache=False).logits[0]
            return logits[:, self._label_ids].float()
        # An example's orders nearly always have one length, so batches by length need no padding.
        rows: dict[int, Tensor] = {}
        lengths = sorted(set(map(len, sequences)))
        batches = [[index for index, ids in enumerate(sequences) if len(ids) == length] for length in lengths]
        if self._vision and not self._tower:  # The network runs its own tower, a prompt at a time.
            batches = [[index] for index in range(len(sequences))]
        for batch in batches:
            rest = answer_arguments(self._network, len(batch))
            logits = self._network(**self._inputs([sequences[index] for index in batch]), **rest).logits
            rows.update(zip(batch, logits[:, -1, self._label_ids].float(), strict=True))
        return torch.stack([rows[index] for index in range(len(sequences))])

    def _inputs(self, sequences: Sequence[list[int]]) -> dict[str, Tensor]:
        """For sequences of one length. The tower is not trained, so an image's features serve every order and step."""
        tokens = torch.tensor(sequences, device=self._device)
        if self._tower is None:
            if self._vision and isinstance(sequences[0], Pictured):
                return {name: each.to(self._device) for name, each in self._vision.whole_inputs(sequences[0]).items()}
            return {"input_ids": tokens}
        embedded = self._network.get_input_embeddings()(tokens).detach()
        positions = torch.arange(tokens.shape[1]).repeat(3, len(tokens), 1)  # [axes, sequences, tokens]
        for row, sequence in enumerate(sequences):
            if isinstance(sequence, Pictured):
                sight = self._tower.look(sequence)
                for span, features in sight.features:
                    embedded[row, span.start : span.stop] = features
                if sight.positions is not None:
                    positions[:, row] = torch.from_numpy(sight.positions.T)
        positions = positions if is_hybrid(self._network.config) else positions[0]
        return {"inputs_embeds": embedded, "position_ids": positions.to(self._device)}


def _load_network(model: LetterModel, placement: Placement, *, images: bool) -> Any:
    """Left in eval mode, so there is no dropout and a resumed run repeats an unbroken one."""
    vision = model.tokenizer.vision
    if not vision or not (images or vision.has_tower(Weights(model.checkpoint, placement))):
        return load_model(model.checkpoint, model.config, placement)
    # The whole model's names make the adapter merge into one that still reads images.
    network = load_model(model.checkpoint, model.config, placement, AutoModelForImageTextToText)
    if vision.features_suffice:  # Its own tower is then never run.
        network.set_submodule(vision.tower_prefix.rstrip("."), nn.Identity())
    return network


def _upper_layers(network: Any) -> list[str]:
    """The products of each stack's upper two thirds. The backward pass stops below them."""
    found = [
        (match[1], int(match[2]), name)
        for name, module in network.named_modules()
        if isinstance(module, nn.Linear | Conv1D) and (match := _LAYER.match(name)) and not _TOWER.search(match[1])
    ]
    if not found:
        raise ModelError(f"{type(network).__name__} has no stack of linear layers for LoRA. Use --method head.")
    depth = {stack: index + 1 for stack, index, _ in found}
    return [name for stack, index, name in found if index >= depth[stack] // 3]


def _as_tree(sequences: Sequence[list[int]]) -> dict[str, Tensor]:
    """A forward's arguments for one row that holds each shared prefix once. A token sees only its ancestors."""
    nodes: dict[tuple[int, int, int], int] = {}  # From parent, token and position.
    paths = []
    for ids in sequences:
        path = [-1]
        for position, token in enumerate(ids):
            path.append(nodes.setdefault((path[-1], token, position), len(nodes)))
        paths.append(torch.tensor(path[1:]))
    related = torch.zeros(len(nodes), len(nodes), dtype=torch.bool)
    for each in paths:
        related[each[:, None], each] = True
    _, tokens, positions = torch.tensor(list(nodes)).T
    return {
        "input_ids": tokens[None],
        "position_ids": positions[None],
        "attention_mask": related.tril()[None, None],
        "logits_to_keep": torch.stack([each[-1] for each in paths]),
    }


def _passes(lessons: Sequence[Lesson]) -> Iterator[list[Lesson]]:
    return packed(lessons, lambda lesson: sum(map(len, lesson.sequences)), _PASS_TOKENS)


@contextmanager
def _guarded() -> Iterator[None]:
    try:
        with any_shapes(), in_foreign_code():
            yield
    except torch.OutOfMemoryError:
        raise ModelError("out of memory in training. Shorten the states, or use a smaller model or a head.") from None
