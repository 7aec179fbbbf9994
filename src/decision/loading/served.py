"""Scorers for the models that a server runs: a remote one, or a llama-server that we start for a GGUF file."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

from decision.backends.checkpoint import Checkpoint, Context, context_of
from decision.backends.llama_cpp.backend import LlamaBackend
from decision.backends.llama_cpp.server import Server, gguf_files
from decision.backends.llama_cpp.tokenizer import ServerTokenizer
from decision.backends.remote.chat import ChatBackend
from decision.backends.remote.service import Service
from decision.backends.remote.systemone import SystemOneScorer
from decision.backends.remote.vllm import VllmBackend, find_model
from decision.backends.text.tokenizer import PromptTokenizer
from decision.core.formats import FORMATS
from decision.core.provenance import Provenance
from decision.core.questions import Noul
from decision.core.scores import Temperatures
from decision.core.seams import Scorer
from decision.loading.endpoints import HOSTS, find_endpoint, with_limits
from decision.loading.folder import find_folder, read_config
from decision.loading.hashes import files_hash
from decision.loading.options import ModelOptions
from decision.loading.reading import letter_reading
from decision.loading.recognise import refuse_unreadable
from decision.scorers.letters import LetterScorer
from decision.scorers.readout import Readout
from decision.support.errors import DecisionError, InputError
from decision.support.paths import user_path
from decision.support.values import digest

_ENGINE_OPTIONS = ("backend", "precision", "adapter")  # The server was started with its own.

Opened: TypeAlias = tuple[Scorer, Path | None]  # With the folder in which a calibration may lie.


def served_scorer(options: ModelOptions, *, retry: bool) -> Opened:
    with ExitStack() as opened:
        if options.remote:
            engine, name = options.remote
            build, inapplicable = _ENGINES[engine]
            options.refuse((*_ENGINE_OPTIONS, "device", *inapplicable), f"'{engine}:' models")
            options.refuse(("deterministic",), "a server, whose own settings decide that (see docs/backends.md)")
            service = opened.enter_context(closing(Service(replace(find_endpoint(engine, options), retry=retry))))
            found = build(engine, name, service, options)
        else:
            found = _gguf(options, opened, retry=retry), None
        opened.pop_all()
        return found


def _unverified(model: str, service: Service, **known: Any) -> Provenance:
    extra = service.endpoint.extra_body  # It can switch thinking, or pick a quantisation.
    return Provenance(model=model, verified=False, config=digest(extra) if extra else None, **known)


def _chat(engine: str, name: str, service: Service, options: ModelOptions) -> Opened:
    if not name:
        raise InputError(f"name the model, as in {engine}:NAME.", ("model",))
    # OpenAI's newer models refuse the older field, which is the only one that some other servers know.
    limit = "max_completion_tokens" if service.endpoint.url == HOSTS["openai"].url else "max_tokens"
    fields: dict[str, Any] = {"model": name, limit: 1}
    pin = ""
    if engine == "openrouter":
        fields["provider"] = {"require_parameters": True}  # Or it would route to providers that drop logprobs.
        model, at, provider = name.partition("@")
        if at and not provider.startswith("preset/"):
            fields["model"], pin = model, f"@{provider}"
            fields["provider"] |= {"only": [provider], "allow_fallbacks": False}
    prompt_format = FORMATS["startlux" if options.prompt == "auto" else options.prompt]
    question = Noul(instructions="Did the parcel arrive?")
    probe = prompt_format.render("The parcel arrived.", question, question.options)
    backend = ChatBackend(service, engine, fields, probe, options.max_spend)
    # The reply names the version behind an alias, and calibrations are bound to that.
    provenance = _unverified(f"{engine}:{backend.served_model or fields['model']}{pin}", service)
    readout = Readout(prompt_format, backend.max_labels, options.rotations)
    return LetterScorer(f"{engine}:{name}", backend, readout, Temperatures(), lambda: provenance), None


def _typesafe(engine: str, name: str, service: Service, options: ModelOptions) -> Opened:
    name = name or "jev-latest"
    return SystemOneScorer(f"{engine}:{name}", service, name), None


def _vllm(engine: str, name: str, service: Service, options: ModelOptions) -> Opened:
    served = find_model(service, name)
    source = served.root if served.root and name in ("", served.id) else name or served.id
    try:
        checkpoint = _without_weights(source, options)
    except DecisionError as error:
        remedy = "After 'vllm:', give the hub id or a local folder of the model that it serves"
        raise InputError(f"vLLM takes tokens, so its model's tokenizer is needed here. {remedy}. {error}") from None
    context = context_of(checkpoint.parsed_config())
    limit = served.max_model_len - 1 if served.max_model_len else context.limit  # The answer needs a place too.
    tokenizer = PromptTokenizer.load(checkpoint, Context(limit, limit))
    label_ids, readout, temperatures = letter_reading(source, checkpoint.folder, tokenizer, options)
    backend = VllmBackend(service, tokenizer, label_ids, served.id)
    provenance = _unverified(f"vllm:{served.root or served.id}", service, template=digest(tokenizer.template.source))
    scorer = LetterScorer(f"vllm:{name or served.id}", backend, readout, temperatures, lambda: provenance)
    return scorer, checkpoint.folder


def _without_weights(name: str, options: ModelOptions) -> Checkpoint:
    folder, _ = find_folder(name, options)
    config = read_config(folder)
    refuse_unreadable(name, folder, config)
    return Checkpoint(name, folder, config, (), trust_remote_code=options.trust_remote_code)


def _llama(engine: str, name: str, service: Service, options: ModelOptions) -> Opened:
    path = user_path(name)
    folder = path.parent if path.is_file() else path if name and path.is_dir() else None
    if folder:
        refuse_unreadable(name, folder, {})
    tokenizer = ServerTokenizer(service, name)
    file = PureWindowsPath(tokenizer.properties.model_path).name or name  # Splits at either kind of slash.
    label_ids, readout, temperatures = letter_reading(name or file, folder, tokenizer, options)
    provenance = _unverified(f"llama:{file}", service, template=digest(tokenizer.template.source))
    backend = LlamaBackend(service, tokenizer, label_ids, name)
    return LetterScorer(f"llama:{name or file}", backend, readout, temperatures, lambda: provenance), folder


def _gguf(options: ModelOptions, opened: ExitStack, *, retry: bool) -> Scorer:
    name, path = str(options.model), options.gguf
    assert path
    options.refuse((*_ENGINE_OPTIONS, "revision", "url", "extra_body", "max_spend"), "a GGUF file")
    if options.device not in ("auto", "cpu"):
        raise InputError("a GGUF file runs on auto or cpu. Choose among GPUs with LLAMA_ARG_DEVICE.", ("device",))
    files = gguf_files(path)
    refuse_unreadable(name, path.parent, {})
    server = opened.enter_context(closing(Server(files[0], on_cpu=options.device == "cpu")))
    endpoint = replace(with_limits(server.endpoint, options), retry=retry)
    if options.deterministic:
        endpoint = replace(endpoint, connections=1, extra_body={"cache_prompt": False})
    service = opened.enter_context(closing(Service(endpoint)))
    tokenizer = ServerTokenizer(service, "")
    label_ids, readout, temperatures = letter_reading(name, path.parent, tokenizer, options)
    template = digest(tokenizer.template.source)
    backend = LlamaBackend(service, tokenizer, label_ids, "", server)
    return LetterScorer(
        name,
        backend,
        readout,
        temperatures,
        lambda: Provenance(model=name, weights=files_hash(files), template=template),
    )


# How each engine's scorer is built, and the options that mean nothing to it.
_ENGINES: dict[str, tuple[Callable[[str, str, Service, ModelOptions], Opened], tuple[str, ...]]] = {
    "openai": (_chat, ("revision",)),
    "openrouter": (_chat, ("revision",)),
    "typesafe": (_typesafe, ("revision", "prompt", "rotations", "max_spend")),
    "llama": (_llama, ("revision", "max_spend")),
    "vllm": (_vllm, ("max_spend",)),
}
