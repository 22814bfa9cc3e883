"""Megatron's indexed datasets of tokens. `token_file.py` reads one .bin and .idx pair, and `source.py` joins them."""

from recordfmt.convert.formats.megatron.source import MegatronSource

__all__ = ["MegatronSource"]
