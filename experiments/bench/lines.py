"""What a benchmark finds: timings beside their targets."""

import dataclasses
import statistics
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Timing:
    name: str
    precision: str = ""
    variant: str = ""
    seconds: list[float] = field(default_factory=list)
    """One for each round."""
    gib: list[float] = field(default_factory=list)
    """The peak memory of its largest process, in each round."""
    profile: dict[str, float] = field(default_factory=dict)
    """The seconds of its parts, in one more turn."""

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def per(self, count: int) -> Timing:
        """That of one of so many equal parts."""
        profile = {part: seconds / count for part, seconds in self.profile.items()}
        return dataclasses.replace(self, seconds=[seconds / count for seconds in self.seconds], profile=profile)


@dataclass(frozen=True)
class Line:
    work: str
    ours: Timing
    baseline: Timing | None = None
    least_ratio: float | None = None
    most_seconds: float | None = None
    most_gib: float | None = None
    most_growth: float | None = None
    """In GiB, from the first round to the last."""

    @property
    def ratios(self) -> list[float]:
        """The baseline's time over ours, in each round."""
        return [b / a for a, b in zip(self.ours.seconds, self.baseline.seconds, strict=True)] if self.baseline else []

    @property
    def targets(self) -> dict[str, bool]:
        """Each in words, and whether it is met."""
        gib, targets = self.ours.gib, {}
        if self.least_ratio:
            targets[f"{self.least_ratio:.3g}x"] = statistics.median(self.ratios) >= self.least_ratio
        if self.most_seconds:
            targets[f"{self.most_seconds} s"] = self.ours.median <= self.most_seconds
        if self.most_gib:
            targets[f"{self.most_gib} GiB"] = max(gib) <= self.most_gib
        if self.most_growth:
            targets[f"growth of {self.most_growth} GiB"] = gib[-1] - gib[0] <= self.most_growth
        return targets


type Finding = Line | str
"""A line, or a sentence that says what is left out and why."""
