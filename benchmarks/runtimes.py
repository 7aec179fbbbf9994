"""The runtimes that a user would pick for speed, in 8 bits, on our prompts.

Each computes what we do: it keeps the system text, and reads a request's state once for all of its questions.
Each function gives that runtime's settings worth trying, by name, and the race takes the fastest.
"""

import ctypes
import os

import numpy as np
import torch
from torch.nn import functional

from decision.backends.local import shared_length
from decision.core.wire_questions import parse_questions
from decision.loading.engines import local as local_engine
from decision.loading.options import ModelOptions
from tests.support.gguf_files import write_gguf


class Prompts:
    def __init__(self, model, states, questions):
        self.local = local_engine.Plan(ModelOptions(model=str(model))).model
        self.samples = [self.of(next(states), questions)[0] for _ in range(4)]
        self.system = shared_length([each[0] for each in self.samples])

    def of(self, state, questions):
        """Each question's tokens, and its number of options."""
        layout, asked = self.local.readout.format, parse_questions(questions).values()
        texts = [self.local.tokenizer.text(layout.render(layout.render_state(state), e, e.options)) for e in asked]
        return self.local.tokenizer.raw(texts)["input_ids"], [len(each.options) for each in asked]

    def tree(self, sequences):
        """For each token past the system text: itself, its position, and its question, or -1 for the state."""
        shared = shared_length(sequences)
        rows = [(token, at, -1) for at, token in enumerate(sequences[0][:shared])][self.system :]
        rows += [(token, at, n) for n, each in enumerate(sequences) for at, token in enumerate(each) if at >= shared]
        return np.array(rows, np.int64).T.copy()

    def runner(self, letter_logits):
        def decide(state, questions):
            sequences, counts = self.of(state, questions)
            logits = torch.as_tensor(np.array(letter_logits(sequences)))
            return [row[:count].softmax(0).tolist() for row, count in zip(logits, counts, strict=True)]

        return decide


def llama_cpp(prompts, work):
    """CMAKE_ARGS=-DGGML_NATIVE=ON pip install --no-binary llama-cpp-python llama-cpp-python"""
    import llama_cpp as lib

    lib.llama_backend_init()
    wide, narrow = write_gguf(prompts.local.checkpoint.folder, work / "f32.gguf", "smollm"), work / "q8.gguf"
    how = lib.llama_model_quantize_default_params()
    how.ftype = lib.LLAMA_FTYPE_MOSTLY_Q8_0
    assert lib.llama_model_quantize(os.fsencode(wide), os.fsencode(narrow), ctypes.byref(how)) == 0
    model = lib.llama_model_load_from_file(os.fsencode(narrow), lib.llama_model_default_params())
    return {
        f"Q8_0, flash attention {name}": _llama_runner(lib, model, prompts, on) for on, name in enumerate(("off", "on"))
    }


def _llama_runner(lib, model, prompts, flash):
    how, count = lib.llama_context_default_params(), len(prompts.samples[0])
    how.n_ctx, how.n_seq_max, how.kv_unified, how.flash_attn_type = 2048, count, True, flash
    how.n_threads = how.n_threads_batch = torch.get_num_threads()
    context, batch = lib.llama_init_from_model(model, how), lib.llama_batch_init(2048, 0, count)

    def read(tokens, positions, owners, answers):
        batch.n_tokens = len(tokens)
        for row, owner in enumerate(owners):
            sequences = range(count) if owner < 0 else [owner]
            batch.token[row], batch.pos[row], batch.n_seq_id[row] = tokens[row], positions[row], len(sequences)
            batch.logits[row] = row in answers
            for at, sequence in enumerate(sequences):
                batch.seq_id[row][at] = sequence
        assert lib.llama_decode(context, batch) == 0

    def letter_logits(sequences):
        tokens, positions, owners = prompts.tree(sequences)
        lib.llama_memory_seq_rm(lib.llama_get_memory(context), -1, prompts.system, -1)
        read(tokens.tolist(), positions.tolist(), owners.tolist(), answers := _last_rows(owners).tolist())
        return [[lib.llama_get_logits_ith(context, row)[each] for each in prompts.local.label_ids] for row in answers]

    read(prompts.samples[0][0][: prompts.system], range(prompts.system), [-1] * prompts.system, ())
    return prompts.runner(letter_logits)


def _last_rows(owners):
    return np.flatnonzero((owners >= 0) & (np.append(owners[1:], -1) != owners))


class _TreeLlama(torch.nn.Module):
    """transformers' layers over a tree, to be exported. The system text's keys and values are constants."""

    def __init__(self, prompts):
        from transformers import AutoModelForCausalLM

        super().__init__()
        network = AutoModelForCausalLM.from_pretrained(prompts.local.checkpoint.folder, dtype=torch.float32)
        self.body, self.prompts = network.requires_grad_(False).model, prompts
        self.letters = network.lm_head.weight[prompts.local.label_ids].T
        cache = self.body(torch.tensor([prompts.samples[0][0][: prompts.system]]), use_cache=True).past_key_values
        self.past = [(layer.keys, layer.values) for layer in cache.layers]

    def inputs(self, sequences):
        tokens, positions, owners = self.prompts.tree(sequences)
        seen = np.tril((owners < 0) | (owners[:, None] == owners))
        mask = np.pad(np.where(seen, 0, -1e9).astype(np.float32), ((0, 0), (self.prompts.system, 0)))
        return {"tokens": tokens, "positions": positions, "mask": mask, "answers": _last_rows(owners)}

    def forward(self, tokens, positions, mask, answers):
        from transformers.models.llama.modeling_llama import apply_rotary_pos_emb, repeat_kv

        x, config = self.body.embed_tokens(tokens)[None], self.body.config
        rotation, heads = self.body.rotary_emb(x, positions[None]), config.num_attention_heads
        counts = heads, config.num_key_value_heads, config.num_key_value_heads
        for layer, past in zip(self.body.layers, self.past, strict=True):
            own, normed = layer.self_attn, layer.input_layernorm(x)
            query, key, value = (
                product(normed).reshape(1, -1, count, config.head_dim).transpose(1, 2)
                for product, count in zip((own.q_proj, own.k_proj, own.v_proj), counts, strict=True)
            )
            query, key = apply_rotary_pos_emb(query, key, *rotation)
            both = (repeat_kv(torch.cat(e, 2), heads // counts[1]) for e in zip(past, (key, value), strict=True))
            mixed = functional.scaled_dot_product_attention(query, *both, mask[None, None])
            x = x + own.o_proj(mixed.transpose(1, 2).reshape(1, -1, heads * config.head_dim))
            x = x.index_select(1, answers) if layer is self.body.layers[-1] else x
            x = x + layer.mlp(layer.post_attention_layernorm(x))
        return self.body.norm(x)[0] @ self.letters


def _exported(prompts, work):
    network, path = _TreeLlama(prompts), work / "tree.onnx"
    if not path.exists():
        example = network.inputs(prompts.samples[0])
        axes = {"tokens": {0: "rows"}, "positions": {0: "rows"}, "mask": {0: "rows", 1: "keys"}, "answers": {0: "ends"}}
        tensors = tuple(map(torch.from_numpy, example.values()))
        torch.onnx.export(network, tensors, path, input_names=list(example), dynamic_axes=axes, dynamo=False)
    del network.body
    return network.inputs, path


def onnxruntime(prompts, work):
    """pip install onnxruntime onnx-ir"""
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    inputs, path = _exported(prompts, work)
    quantize_dynamic(path, work / "tensor.onnx", ["MatMul"], per_channel=True, reduce_range=True)
    blocks = MatMulNBitsQuantizer(str(path), bits=8, block_size=64, is_symmetric=True, accuracy_level=4)
    blocks.process()
    blocks.model.save_model_to_file(str(work / "block.onnx"))
    how = onnxruntime.SessionOptions()
    how.intra_op_num_threads = torch.get_num_threads()
    how.add_session_config_entry("session.force_spinning_stop", "1")  # Or it would slow the next runner.

    def runner(name):
        session = onnxruntime.InferenceSession(work / f"{name}.onnx", how)
        return prompts.runner(lambda sequences: session.run(None, inputs(sequences))[0])

    return {f"int8, a scale a {name}": runner(name) for name in ("tensor", "block")}


def openvino(prompts, work):
    """pip install openvino nncf"""
    import nncf
    import openvino

    inputs, path = _exported(prompts, work)
    core, samples = openvino.Core(), nncf.Dataset(prompts.samples, inputs)
    models = {
        "int8 weights, dynamic scales": nncf.compress_weights(core.read_model(path)),
        "int8, static scales": nncf.quantize(core.read_model(path), samples, model_type=nncf.ModelType.TRANSFORMER),
    }

    def runner(model):
        compiled = core.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": torch.get_num_threads()})
        return prompts.runner(lambda sequences: compiled(inputs(sequences))[0])

    return {name: runner(model) for name, model in models.items()}
