"""What differs between kinds of model when serving. No other code asks which kind it has."""

from lithoscope.families.family import Family, Match
from lithoscope.families.protoflow import ProtoFlow
from lithoscope.families.protopnet import ProtoPNet
from lithoscope.manifest import Head, Manifest

__all__ = ["Family", "Match", "family_of"]


def family_of(manifest: Manifest) -> Family:
    head = manifest.head
    return ProtoPNet(manifest, head) if isinstance(head, Head) else ProtoFlow(manifest, head)
