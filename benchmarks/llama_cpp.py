"""Times llama.cpp's own benchmark on a Llama's weights in float16."""

import json
import subprocess
from pathlib import Path

import gguf
import torch
import transformers


def write_gguf(model: transformers.PreTrainedModel, path: Path) -> None:
    """For timing only: it has no tokenizer, and its heads' values are not in llama.cpp's order."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weights in model.named_parameters():
        values = weights.detach().to(torch.float16 if weights.dim() == 2 else torch.float32)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)) or name, values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def time_llama_cpp(program: str, path: Path, tokens: int, deadline: float) -> float:
    """Tokens a second. It leaves out the choice of each token, which gpurun's figure includes."""
    command = [program, "-m", str(path), "-p", "0", "-n", str(tokens), "-r", "1", "-o", "json"]
    command += ["-t", str(torch.get_num_threads())]
    done = subprocess.run(command, capture_output=True, text=True, timeout=deadline, check=True)
    return float(json.loads(done.stdout)[0]["avg_ts"])
