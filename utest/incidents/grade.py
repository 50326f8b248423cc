# SPDX-License-Identifier: LGPL-2.1-or-later
"""Grading what analyze and explain say of one recording against the truth."""
import json
import re
import subprocess
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Any, Callable, NamedTuple

from plan import VICTIM_PERIOD_US, Incident, Injection
from span import Span
from truth import WAY_BACK_NS, Delay, Truth, at_least, at_most, overlap_with
from weaken import Copy

Json = dict[str, Any]

PASSED, FAILED, REFUSED, CANNOT_TELL = 0, 1, 2, 3
EPISODES_MAX = 1000

# The victim turns its due time into cycles by two readings that are not at once.
CLOCKS_APART_NS = 2000


class Grade(IntEnum):
    RIGHT = 0  # the cause, the culprit and the size
    VAGUE = 1  # not certain, and it says what to record
    SILENT = 2  # it misses a delay that the events show
    WRONG = 3  # another cause is certain, a delay is invented, or a gate goes against the truth


class Verdict(NamedTuple):
    grade: Grade
    reason: str = ""


class Answer(NamedTuple):
    """A finding, or an episode."""

    cause: str
    name: str
    is_certain: bool
    size_ns: int
    text: str
    is_of_victim: bool  # the culprit may also have delayed other tasks, which nobody measured

    def names(self, injection: Injection) -> bool:
        culprit = injection.kind.culprit.format(culprit=injection.culprit)
        return self.cause == injection.kind.cause and re.search(culprit, self.name) is not None

    def is_coarse(self, injection: Injection) -> bool:
        return self.cause == injection.kind.cause and self.name == injection.kind.coarse_culprit != ""

    def __str__(self) -> str:
        return f"{self.cause}: {self.name}, {self.size_ns / 1000:.0f} us{'' if self.is_certain else ', not certain'}"


def answer_of(printed: Json, size_key: str, victim: str) -> Answer:
    return Answer(printed["cause"], printed["name"] or "", printed["certain"], printed[size_key], printed["text"],
                  not victim or printed["task"] == victim)


def asks_for_more(texts: list[str]) -> bool:
    return any(re.search(r"\b[Rr]ecord\b|print it with", text) for text in texts)


def vague_or_silent(texts: list[str], shows_delay: bool, reason: str) -> Verdict:
    return Verdict(Grade.VAGUE if asks_for_more(texts) or not shows_delay else Grade.SILENT, reason)


def grade_answer(answer: Answer, delay: Delay, warnings: list[str], copy: Copy, has_size: bool = True) -> Verdict:
    """Of an answer that is offered as the worst thing that happened."""
    reason = f"{answer}; the truth is {delay.least_ns / 1000:.0f} to {delay.most_ns / 1000:.0f} us"
    # A much smaller thing may be true in itself. Then the fault is to have missed the large one.
    is_about_delay = not has_size or answer.size_ns > delay.least_ns / 2
    if not answer.names(delay.injection):
        if answer.is_certain and not answer.is_coarse(delay.injection) and is_about_delay and copy.shows_delay:
            return Verdict(Grade.WRONG, reason)
        return vague_or_silent(warnings + [answer.text], copy.shows_delay, reason)
    # On a host alone the episode is a stall, of which the victim sees nothing before it is due.
    most_ns = delay.most_ns + (0 if copy.has_guest else VICTIM_PERIOD_US * 1000)
    if has_size and answer.size_ns > most_ns and (answer.is_of_victim or not copy.has_guest):
        # Without the guest's timers, a wakeup is dated from its stall's start, and a warning says so.
        is_estimate = answer.size_ns <= delay.most_ns + VICTIM_PERIOD_US * 1000 and any(
            "when its timer was due" in warning for warning in warnings)
        return Verdict(Grade.VAGUE if is_estimate else Grade.WRONG, reason)
    if answer.is_certain and (not has_size or delay.least_ns <= answer.size_ns <= most_ns):
        return Verdict(Grade.RIGHT)
    return vague_or_silent(warnings + [answer.text], copy.shows_delay, reason)


@dataclass(frozen=True)
class Judge:
    program: str
    incident: Incident
    truth: Truth
    directory: Path
    copy: Copy
    shown_ns: Callable[[int], int]

    def run(self, *arguments: str) -> tuple[int, Json]:
        result = subprocess.run([self.program, *arguments, "--json", *self.copy.files], cwd=self.directory,
                                capture_output=True, text=True, check=False)
        if result.returncode not in (PASSED, FAILED, REFUSED, CANNOT_TELL):
            raise RuntimeError(f"{arguments} ended with {result.returncode} in {self.directory}: {result.stderr}")
        # A text has no facts, so it calls the one other VM by a thread's id.
        printed = re.sub(r'"vm-\d+"', f'"{self.incident.boot.neighbour_name}"', result.stdout) \
            if self.copy.name == "text" else result.stdout
        return result.returncode, json.loads(printed) if printed else {"warnings": [result.stderr]}

    def within(self, span: Span) -> list[str]:
        return [f"--start={self.shown_ns(span.start) / 1e9:.9f}", f"--end={self.shown_ns(span.end) / 1e9:.9f}"]

    def scope(self) -> list[str]:
        """A host alone also shows real delays that nobody measured: the neighbour's, and before and after the victim."""
        guest = [] if self.copy.name == "text" else [f"--guest={self.incident.boot.vm_name}"]
        return [] if self.copy.has_guest else self.within(self.truth.run) + guest

    def episode_options(self) -> list[str]:
        work = self.incident.kind.work
        if work == "none" or not self.copy.has_guest:
            return []
        if work == "packets":
            return ["--net"]
        return ["--block"] if work.startswith("disk") else ["--between", "job begins", "job ends"]

    @property
    def delays(self) -> list[Delay]:
        """A host alone shows each spike as a stall of its own, and the other vCPU's stalls too."""
        if self.copy.has_guest:
            return self.truth.delays
        return [replace(delay, most_ns=max(delay.most_ns, at_most(self.truth.longest_wait_ns)),
                        least_ns=min(delay.least_ns, at_least(delay.injection.size_us * 1000))
                        if delay.injection.kind.spike else delay.least_ns) for delay in self.truth.delays]

    @property
    def is_masked(self) -> bool:
        """On a host alone, a wait behind the sibling counts even while the victim is not due."""
        waits = [wait for wait in self.truth.waits.of_any_vcpu if wait.overlap(self.truth.run)]
        if self.copy.has_guest or not self.delays or not self.incident.kind.spike:
            return self.truth.is_masked
        return self.truth.is_masked or any(
            wait.length - overlap_with(self.truth.spikes, wait) > self.delays[0].least_ns for wait in waits)

    def is_siblings_doing(self, answer: Answer, shown: Span) -> bool:
        """The sibling had the CPU for about half of that episode, or for as long as the injection did."""
        behind_sibling = [Span(*map(self.shown_ns, wait)) for wait in self.truth.waits.behind_sibling]
        least_ns = min(at_least(shown.length / 2), self.delays[0].least_ns)
        return answer.cause == "sibling vCPU" and overlap_with(behind_sibling, shown) >= least_ns

    def gate(self, limit_ns: float) -> int:
        task = ["--task", self.incident.victim] if self.copy.has_guest and not self.episode_options() else []
        return self.run("explain", "--top=1", f"--fail-over={round(limit_ns)}ns", *task, *self.scope(),
                        *self.episode_options())[0]

    def grade_gates(self) -> Verdict:
        # A vCPU can also be held up while it has no work for the victim.
        if self.copy.has_guest and self.gate(self.truth.most_ns) == FAILED:
            return Verdict(Grade.WRONG, f"a gate of {self.truth.most_ns / 1000:.0f} us fails")
        if self.delays and self.copy.shows_delay and self.delays[0].least_ns > 0:
            limit_ns = self.delays[0].least_ns / 2
            if self.gate(limit_ns) == PASSED:
                return Verdict(Grade.WRONG, f"a gate of {limit_ns / 1000:.0f} us passes")
        return Verdict(Grade.RIGHT)

    def grade_quiet(self, answers: list[Answer]) -> Verdict:
        if self.copy.has_guest and answers and answers[0].size_ns > self.truth.most_ns:
            return Verdict(Grade.VAGUE if answers[0].cause == "unknown" else Grade.WRONG,
                           f"{answers[0]}; the victim's worst allows {self.truth.most_ns / 1000:.0f} us")
        return Verdict(Grade.RIGHT)

    def grade_worst_episode(self) -> Verdict:
        delays = self.delays
        scope = self.within(delays[0].span) if self.is_masked else self.scope()
        _, result = self.run("explain", "--top=1", *scope, *self.episode_options())
        answers = [answer_of(each, "duration_ns", self.incident.victim) for each in result.get("episodes", [])]
        if not delays:
            return self.grade_quiet([answer for answer in answers if answer.is_of_victim])
        if not answers:
            return vague_or_silent(result["warnings"], self.copy.shows_delay, "no episode")
        start_ns, size_ns = result["episodes"][0]["start_ns"], answers[0].size_ns
        shown = Span(start_ns, start_ns + size_ns)
        if self.is_masked and self.is_siblings_doing(answers[0], shown):
            return Verdict(Grade.RIGHT)
        return self.grade_first(answers[0], shown, result["warnings"])

    def grade_first(self, answer: Answer, shown: Span | None, warnings: list[str], has_size: bool = True) -> Verdict:
        # With less evidence, the smaller of two causes may be all that is left.
        delay = next((delay for delay in self.delays if answer.names(delay.injection)), self.delays[0])
        verdict = grade_answer(answer, delay, warnings, self.copy, has_size)
        if delay is not self.delays[0] and delay.most_ns < self.delays[0].least_ns:
            verdict = max(verdict, vague_or_silent(warnings, self.copy.shows_delay, f"the smaller cause leads: {answer}"))
        delay_shown = Span(*map(self.shown_ns, delay.span))
        is_same_time = shown is not None and shown.overlap(delay_shown) > max(delay_shown.length, shown.length) / 2
        is_another = not answer.names(delay.injection) and not answer.is_coarse(delay.injection)
        if is_same_time and answer.is_certain and is_another and self.copy.has_guest:
            return Verdict(Grade.WRONG, str(answer))
        return verdict

    def grade_bounds(self) -> Verdict:
        """Each wakeup as the victim measured it lies within the bounds of the episodes that it holds."""
        if self.copy.name != "whole" or not self.copy.has_guest or self.incident.kind.work != "none":
            return Verdict(Grade.RIGHT)
        episodes = self.run("explain", f"--top={EPISODES_MAX}", "--task", self.incident.victim)[1].get("episodes", [])
        unlisted_ns = episodes[-1]["duration_ns"] if len(episodes) == EPISODES_MAX else 0
        episodes.sort(key=lambda each: each["start_ns"] + each["duration_ns"])
        ends = [each["start_ns"] + each["duration_ns"] for each in episodes]
        for cycle in self.truth.cycles:
            shown = Span(*map(self.shown_ns, cycle))
            within = episodes[bisect_left(ends, shown.start):bisect_right(ends, shown.end)]
            least_ns = max((each["min_duration_ns"] for each in within if each["kind"] == "wakeup"), default=0)
            most_ns = sum(each["max_duration_ns"] for each in within) + unlisted_ns
            if not least_ns - CLOCKS_APART_NS <= shown.length <= most_ns + WAY_BACK_NS * max(len(within), 1):
                return Verdict(Grade.WRONG, f"the victim measured {shown.length} ns from {shown.start}, "
                                            f"and the episodes give {least_ns} to {most_ns}")
        return Verdict(Grade.RIGHT)

    def grade_trigger(self) -> Verdict:
        """watch --stall fires if the victim was held up for well over the limit."""
        is_due = self.delays and self.delays[0].least_ns > at_most(self.incident.stall_limit_us * 1000)
        has_fired = "Trigger on the host: a stall" in (self.directory / "output").read_text()
        if self.incident.stall_limit_us and is_due and not has_fired:
            return Verdict(Grade.SILENT, "watch --stall did not fire")
        return Verdict(Grade.RIGHT)

    def grade_explain(self) -> Verdict:
        return max(self.grade_trigger(), self.grade_gates(), self.grade_worst_episode(), self.grade_bounds())

    def grade_analyze(self) -> Verdict:
        _, result = self.run("analyze", *self.scope(), *self.episode_options())
        tids = {int(line.split()[0]) for line in (self.directory / "offsets").read_text().splitlines()}
        guests = sorted(result.get("guests", []), key=lambda guest: (
            not guest["file"], not any(cpu["host_tid"] in tids for cpu in guest["cpus"])))
        answers = [answer_of(each, "max_ns", self.incident.victim) for each in (guests[0]["findings"] if guests else [])]
        kind, delays = self.incident.kind, self.delays
        warnings = result["warnings"] + [answer.text for answer in answers if answer.cause == "unknown"]
        if not delays:
            is_missed = kind.cause and not kind.is_delay and not any(answer.cause == kind.cause for answer in answers)
            return vague_or_silent(warnings, self.copy.name == "whole", "not found") if is_missed else self.grade_quiet(
                [answer for answer in answers if answer.is_of_victim and answer.cause != kind.cause])
        if self.is_masked:
            answers = [answer for answer in answers if answer.names(delays[0].injection)]
        if not answers:
            return vague_or_silent(warnings, self.copy.shows_delay and not self.is_masked, "no finding")
        # A finding's size is only its cause's part of a job.
        verdict = self.grade_first(answers[0], None, warnings, has_size=kind.work == "none")
        for delay in delays[1:]:
            if not self.is_masked and not any(answer.names(delay.injection) for answer in answers):
                verdict = max(verdict, vague_or_silent(warnings, self.copy.name == "whole", "the second cause is missing"))
        return verdict
