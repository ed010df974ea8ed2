"""Conditions that one pass of an engine serves."""

from dataclasses import dataclass

from dynbci.observers.grid import Array
from dynbci.observers.process import Process


@dataclass(frozen=True)
class Stimuli:
    """The `modalities` present, the reported one first, and an array of `locations` for each."""

    modalities: str
    locations: tuple[Array, ...]

    def __len__(self) -> int:
        return len(self.locations[0])

    def take(self, which: Array | slice) -> "Stimuli":
        return Stimuli(self.modalities, tuple(locations[which] for locations in self.locations))

    def sensed(self, process: Process) -> list[tuple[Array, float]]:
        """The mean and the SD of one sample, per modality."""
        senses = (process.senses[modality] for modality in self.modalities)
        return [(sense.place(places), sense.sigma) for sense, places in zip(senses, self.locations, strict=True)]
