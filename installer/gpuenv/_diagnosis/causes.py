"""What a cause is, what its rules are given and conclude, and the order in which causes are tried."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from importlib import import_module
from itertools import islice
from typing import TYPE_CHECKING

from gpuenv._checks.outcome import Outcome
from gpuenv._diagnosis.evidence import Evidence
from gpuenv._diagnosis.surroundings import Surroundings
from gpuenv._environment.distributions import Distribution
from gpuenv._machine.vendors import AMD, NVIDIA, Vendor
from gpuenv._probes.results import ImportResult
from gpuenv.report import Finding, Severity

if TYPE_CHECKING:
    from gpuenv._diagnosis.excerpt import Excerpt, Line

# The modules that hold the rows, root causes first. Within a module, the order of its table holds.
# Every check needs the FILE_FAMILIES. The others are imported only for a failure, a log or `diagnose`.
FILE_FAMILIES = ("leftovers", "files", "hazards", "patches", "drift")
ENVIRONMENT_FAMILIES = (
    *FILE_FAMILIES,
    "imports",
    "rocm_wheels",
    "libraries",
    "toolchain",
    "devices",
    "failures",
    "tracing",
    "frameworks",
)
# These are about somebody's program or installer, so they never explain a failed check.
FAMILIES = (*ENVIRONMENT_FAMILIES, "log_installs", "log_names", "log_files", "log_runtime")

RUN_DIAGNOSE = "run `gpuenv diagnose` on the machine where it failed"
RUN_FIX = "run `gpuenv diagnose --fix` on the machine where it failed"
MOST_MATCHES = 200  # of one sign in one piece of text; past that, a log only repeats itself
_NEAR = 160  # how many characters around a sign its pattern may use


def registry(families: Iterable[str] = FAMILIES) -> Iterator["Cause"]:
    """Every cause, in the order in which causes are tried and reported."""
    for family in families:
        yield from import_module(f"{__package__}.{family}").CAUSES


def cause_named(finding_id: str) -> "Cause":
    return next(cause for cause in registry() if cause.id == finding_id)


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """A change within the environment that `diagnose --fix` can make."""

    reinstall: tuple[Distribution, ...] = ()
    remove: tuple[Distribution, ...] = ()
    require: tuple[str, ...] = ()
    set_aside: tuple[str, ...] = ()
    make_executable: tuple[str, ...] = ()
    from_lock: bool = False  # go back to what the receipt holds
    even_for_a_warning: bool = False


def every_failure(failure: Outcome) -> bool:
    return True


def no_failure(failure: Outcome) -> bool:
    return False


@dataclass(frozen=True)
class Diagnosis:
    """A cause that was found: its finding, its repair if there is one, and the failed checks that it explains."""

    finding: Finding
    remedy: Remedy | None = None
    explains: Callable[[Outcome], bool] = no_failure


# A cause that was found in a log, with the line that shows it.
Reading = tuple["Line", Diagnosis]


@dataclass(frozen=True, kw_only=True)
class Case:
    """An environment with one CuPy, what surrounds it, and the outcomes of its checks."""

    evidence: Evidence
    cupy: Distribution
    around: Surroundings
    outcomes: tuple[Outcome, ...]

    @property
    def imported(self) -> ImportResult:
        return self.outcomes[0].result_as(ImportResult)

    @property
    def vendor(self) -> Vendor:
        """The vendor that the imported CuPy was built for."""
        return AMD if self.imported.is_hip else NVIDIA


@dataclass(frozen=True)
class Sign:
    """Text that shows a cause. A terminal can wrap a line anywhere, so white space is ignored."""

    text: str  # what the failure always says, literally
    detail: str = ""  # for the cause's explanation; `{0}` stands for the first group of `pattern`
    _: KW_ONLY
    pattern: str = ""  # a regular expression that must match where `text` is
    advice: str = ""  # in place of the cause's
    # Where the text has several causes, a log's summary: what the text shows, and then the possible causes.
    # In an environment, the rules have already excluded the others.
    shows: str = ""

    def search(self, squashed: str) -> Iterator[tuple[int, str]]:
        """Each position at which the sign shows in text without white space, and the detail there."""
        text = squash(self.text)
        at = squashed.find(text)
        while at >= 0:
            if not self.pattern:
                yield at, self.detail
                return
            nearby = re.compile(squash(self.pattern)).finditer(
                squashed, max(0, at - _NEAR), at + len(text) + _NEAR
            )
            if match := next((m for m in nearby if m.start() <= at < m.end()), None):
                yield at, self.detail.format(*match.groups())
            at = squashed.find(text, at + len(text))


@dataclass(frozen=True)
class Cause:
    """One finding id: how it is worded, and how it is recognised in a log and in an environment.

    A rule is a function that is given this row and some evidence. It yields `cause.found(...)` for each
    instance of the cause that it sees.
    """

    id: str
    explanation: str  # the finding's summary; `{}` stands for the detail that a sign or a rule supplies
    advice: str = ""  # the finding's fix, unless a sign or a rule has a more exact one
    _: KW_ONLY
    severity: Severity = "error"
    # Signs are searched for in a log, and in the output of a failed check that no rule explains.
    signs: tuple[Sign, ...] = ()
    # Reads a log's lines and tracebacks, where a sign is not enough. It can also find related causes.
    in_log: Callable[["Cause", "Excerpt"], Iterator[Reading]] | None = None
    # Whether the rules have settled that this is not the cause, whatever that output looks like.
    ruled_out: Callable[[Case], bool] | None = None
    # Runs in every check, and an error fails the `files` check. Only for the FILE_FAMILIES.
    in_files: Callable[["Cause", Evidence], Iterator[Diagnosis]] | None = None
    # Runs in `diagnose`. `check` reports what it finds only where that explains a failed check.
    in_surroundings: Callable[["Cause", Case], Iterator[Diagnosis]] | None = None
    # Runs in `diagnose` only, for a fault that no check can show.
    beyond_checks: Callable[["Cause", Case], Iterator[Diagnosis]] | None = None
    # Runs for a failed check of CuPy that nothing above explains. The first cause that fits is reported.
    on_failure: Callable[["Cause", Case, Outcome], Iterator[Diagnosis]] | None = None
    # The same, for a failed check of CuPy or of a framework.
    on_any_failure: Callable[["Cause", Evidence, Outcome], Iterator[Diagnosis]] | None = None
    # Runs for the outcome of a framework's check, whether or not that failed.
    in_framework: Callable[["Cause", Evidence, Outcome], Iterator[Diagnosis]] | None = None

    def found(
        self,
        detail: object = "",
        facts: Iterable[str] = (),
        *,
        fix: str = "",
        severity: Severity | None = None,
        remedy: Remedy | None = None,
        explains: Callable[[Outcome], bool] = no_failure,
    ) -> Diagnosis:
        summary = self.explanation.format(detail)
        finding = Finding(self.id, severity or self.severity, summary, tuple(facts), fix or self.advice)
        return Diagnosis(finding, remedy, explains)

    def search(self, squashed: str) -> Iterator[tuple[int, Diagnosis]]:
        """Each position at which one of the signs shows in text without white space."""
        for sign in self.signs:
            for at, detail in islice(sign.search(squashed), MOST_MATCHES):
                yield at, self.found(detail, fix=sign.advice)

    def shown(self, summary: str, facts: Iterable[str] = (), *, fix: str = "") -> Diagnosis:
        """For a log that shows less than the row's explanation would claim."""
        return Diagnosis(Finding(self.id, self.severity, summary, tuple(facts), fix or self.advice))

    def search_log(self, squashed: str) -> Iterator[tuple[int, Diagnosis]]:
        """As `search`, in the words for a log."""
        for sign in self.signs:
            word = self.shown if sign.shows else self.found
            matches = replace(sign, detail=sign.shows or sign.detail).search(squashed)
            for at, detail in islice(matches, MOST_MATCHES):
                yield at, word(detail, fix=sign.advice)


def signs_for(detail: str, *texts: str, advice: str = "", shows: str = "") -> tuple[Sign, ...]:
    return tuple(Sign(text, detail, advice=advice, shows=shows) for text in texts)


def squash(text: str) -> str:
    return "".join(text.split())


def text_of(outcome: Outcome) -> str:
    return f"{outcome.check.detail}\n{outcome.log}"


def first_detail(signs: Iterable[Sign], failure: Outcome) -> str | None:
    """The detail of the sign that comes first in a failed check's output, if any of them shows."""
    squashed = squash(text_of(failure))
    matches = [match for sign in signs for match in sign.search(squashed)]
    return min(matches)[1] if matches else None


def passes_through(distribution: Distribution, failure: Outcome) -> bool:
    """Whether the failure's traceback has a frame in the distribution."""
    return any(f'File "{distribution.site}/{name}/' in failure.log for name in distribution.packages)
