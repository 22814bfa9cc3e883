"""`SUCCESS` and `FAILED`, with which scripts for older releases of MindSpore compare what a method returns."""

import enum


class MSRStatus(enum.IntEnum):
    """The outcome of a call. No method here returns `FAILED`, since each raises an error when it fails."""

    SUCCESS = 0
    FAILED = 1

    def __bool__(self) -> bool:
        return True  # as both of MindSpore's are

    def __str__(self) -> str:
        return f"MSRStatus.{self.name}"


SUCCESS, FAILED = MSRStatus.SUCCESS, MSRStatus.FAILED
