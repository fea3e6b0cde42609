"""ECCL's backend for torch.distributed. PyTorch finds it by itself, as backend="eccl"."""

from eccl.registration import register

__all__ = ["register"]

register()
