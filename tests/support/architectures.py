"""What the tiny models of each architecture have beyond Llama's sizes. Windows are shorter than any real prompt."""

WINDOW = 11
_ALTERNATING = ["sliding_attention", "full_attention"]
_NO_SPECIAL_IDS = {"pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
_GEMMA3 = {"num_hidden_layers": 3, "sliding_window": WINDOW, "query_pre_attn_scalar": 24}
_GEMMA3 |= {"layer_types": [*_ALTERNATING, "sliding_attention"]}
_GEMMA4 = {"num_hidden_layers": 6, "sliding_window": WINDOW, "layer_types": _ALTERNATING * 3, "global_head_dim": 32}
_GEMMA4 |= {"final_logit_softcapping": 3.0, "pad_token_id": 1}
_E2B = {"num_kv_shared_layers": 2, "use_double_wide_mlp": True, "hidden_size_per_layer_input": 16}
_E2B |= {"vocab_size_per_layer_input": 512}
_UNIFIED = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
_LONG_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "partial_rotary_factor": 0.75}
_LONG_ROPE |= {"short_factor": [1.0, 1.1, 1.2, 1.3, 1.4, 1.5], "long_factor": [2.0, 3.0, 5.0, 8.0, 13.0, 21.0]}
_GROWING = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 512.0, "original_max_position_embeddings": 16}

TEXT_SETTINGS = {
    "mistral": {"sliding_window": WINDOW},
    "ministral": {"sliding_window": WINDOW, "layer_types": _ALTERNATING[::-1]},
    "ministral3": {"rope_parameters": {**_GROWING, "llama_4_scaling_beta": 0.3}},
    "mistral3": {"model_type": "mistral", "sliding_window": None},
    "phi3": {"rope_parameters": _LONG_ROPE, "original_max_position_embeddings": 32, **_NO_SPECIAL_IDS},
    "qwen3_moe": {"num_hidden_layers": 3, "intermediate_size": 96, "mlp_only_layers": [1]},
    "gemma3_text": _GEMMA3,
    "gemma3": _GEMMA3,
    "gemma4_text": _GEMMA4 | _E2B,
    "gemma4": _GEMMA4 | _E2B,
    "gemma4_unified_text": _GEMMA4 | _UNIFIED,
    "gemma4_unified": _GEMMA4 | _UNIFIED,
}
# As in the 26B: experts, keys that serve as values, and images whose tokens see each other.
GEMMA4_26B = {"enable_moe_block": True, "num_experts": 6, "top_k_experts": 2, "moe_intermediate_size": 32, **_UNIFIED}
GEMMA4_26B |= {"num_kv_shared_layers": 0, "hidden_size_per_layer_input": 0, "use_bidirectional_attention": "vision"}

# As the last tokens of the vocabulary.
GEMMA4_MARKUP = ("<|image>", "<|image|>", "<image|>", "<|audio>", "<|audio|>", "<audio|>")


def gemma4_processor(family):
    kind = "Gemma4Unified" if "unified" in family else "Gemma4"
    return {
        "image_processor": {"image_processor_type": f"{kind}ImageProcessor", "patch_size": 4, "max_soft_tokens": 70},
        "feature_extractor": {"feature_extractor_type": f"{kind}AudioFeatureExtractor"},
    }


_TOWER = {"num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
TOWERS = {
    "mistral3": {"vision_config": {"model_type": "pixtral", "head_dim": 16, **_TOWER}},
    "gemma3": {"vision_config": {"image_size": 32, "patch_size": 8, **_TOWER}, "mm_tokens_per_image": 4},
    "gemma4": {
        "vision_config": {
            **_TOWER,
            "num_key_value_heads": 2,
            "head_dim": 16,
            "patch_size": 4,
            "position_embedding_size": 256,
            "standardize": True,
            "use_clipped_linears": True,
        },
        "audio_config": {
            "num_hidden_layers": 1,
            "hidden_size": 32,
            "num_attention_heads": 2,
            "subsampling_conv_channels": [128, 8],
            "output_proj_dims": 48,
        },
    },
    "gemma4_unified": {
        "vision_config": {"patch_size": 4, "mm_embed_dim": 32, "output_proj_dims": 32, "mm_posemb_size": 80},
        "audio_config": {},
    },
}
