"""Tiny models, a tokenizer and trainers that note what they train on. Importing this keeps Hugging Face offline."""

import gc
import os

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")

import numpy as np
import tokenizers
import torch
import transformers
import trl

import recordfmt as rf
from recordfmt.huggingface import TrainerMixin

gc.freeze()  # each training begins with a full collection, which the libraries' objects would make slow

VOCABULARY = 256
PAD, EOS, USER, ASSISTANT, MASK = range(5)
FIRST_ID = 100  # each token of document n is FIRST_ID + n, so that a batch shows its documents
CHAT_TEMPLATE = (
    "{% for message in messages %}{{ '<' + message.role + '> ' }}"
    "{% if message.role == 'assistant' %}{% generation %}{{ message.content + ' <eos> ' }}{% endgeneration %}"
    "{% else %}{{ message.content + ' ' }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<assistant> ' }}{% endif %}"
)


def tokenizer():
    """One in which the word "w17" is token 17."""
    special = ["<pad>", "<eos>", "<user>", "<assistant>", "<mask>"]
    words = [*special, *(f"w{number}" for number in range(len(special), VOCABULARY))]
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: at for at, word in enumerate(words)}, "w5"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, pad_token="<pad>", eos_token="<eos>", mask_token="<mask>", chat_template=CHAT_TEMPLATE
    )


def gpt(dropout=0.1):
    torch.manual_seed(0)
    drops = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), dropout)
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY, n_positions=128, n_embd=16, n_layer=1, n_head=2, initializer_range=0.3,
        bos_token_id=EOS, eos_token_id=EOS, pad_token_id=PAD, **drops,
    )  # fmt: skip
    return transformers.GPT2LMHeadModel(config)


def bert(kind=transformers.BertForSequenceClassification, **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    return kind(transformers.BertConfig(vocab_size=VOCABULARY, initializer_range=0.3, **sizes, **options))


def tokens_of(number):
    return [FIRST_ID + number] * (2 + number % 7)


def words_of(number):
    return " ".join(f"w{token}" for token in tokens_of(number))


def documents(path, numbers):
    """A dataset of compact tokens, with two fields that a language model has no use for."""
    records = [{"tokens": tokens_of(number), "label": number % 3, "url": f"u{number}"} for number in numbers]
    rf.write(path, records, {"tokens": "uint16[-1]", "label": "int8", "url": "string"})
    return rf.open(path)


def numbers_in(batch):
    """The documents of a batch, or of any array of tokens, in order."""
    tokens = np.asarray(batch["input_ids"] if hasattr(batch, "keys") else batch).ravel()
    return list(dict.fromkeys((tokens[tokens >= FIRST_ID] - FIRST_ID).tolist()))


class Noting:
    """Keeps each training batch, with the global step that it belongs to."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.batches, self.steps = [], []

    def training_step(self, model, inputs, num_items_in_batch=None):
        self.batches.append(dict(inputs))
        self.steps.append(self.state.global_step + 1)
        return super().training_step(model, inputs, num_items_in_batch)

    @property
    def seen(self):
        return list(map(numbers_in, self.batches))


class Trainer(Noting, TrainerMixin, transformers.Trainer): ...


class SFTTrainer(Noting, TrainerMixin, trl.SFTTrainer): ...


class StockTrainer(Noting, transformers.Trainer): ...


class StockSFTTrainer(Noting, trl.SFTTrainer): ...


_TRAINER_OPTIONS = ("sampler", "changed", "data_collator", "processing_class", "eval_dataset", "callbacks")


def trainer(kind, folder, data, model=None, **options):
    """A trainer of batches of 4 for one epoch, unless `options`, its own or its arguments', say otherwise."""
    own = {name: options.pop(name) for name in (*_TRAINER_OPTIONS, "compute_metrics") if name in options}
    settings = {"per_device_train_batch_size": 4, "num_train_epochs": 1, "learning_rate": 0.01, "save_strategy": "no"}
    settings |= {"use_cpu": True, "report_to": "none", "disable_tqdm": True, "logging_strategy": "no"}
    if "save_steps" in options:
        settings["save_strategy"] = "steps"
    if issubclass(kind, trl.SFTTrainer):
        own.setdefault("processing_class", tokenizer())
        args = trl.SFTConfig(str(folder), **settings | {"bf16": False, "gradient_checkpointing": False} | options)
    else:
        args = transformers.TrainingArguments(str(folder), **settings | options)
    made = kind(model=gpt() if model is None else model, args=args, train_dataset=data, **own)
    made.remove_callback(transformers.PrinterCallback)
    return made


def trained(kind, folder, data, model=None, resume=None, **options):
    made = trainer(kind, folder, data, model, **options)
    made.train(resume)
    return made


def weights(made):
    return torch.cat([parameter.detach().ravel() for parameter in made.model.parameters()]).numpy().tobytes()
