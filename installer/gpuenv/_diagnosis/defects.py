"""The catalog's defects as the cause of a failure."""

from collections.abc import Iterator

from gpuenv._catalog.catalog import advisory_finding
from gpuenv._catalog.defects import Advisory
from gpuenv._checks.outcome import Outcome
from gpuenv._diagnosis.causes import Case, Cause, Diagnosis, shows
from gpuenv._diagnosis.libraries import library_not_found


def _known_defect(cause: Cause, case: Case, failure: Outcome) -> Iterator[Diagnosis]:
    evidence, library = case.evidence, library_not_found(failure)
    if library and not any(location.endswith(f"/{library}") for location in evidence.inventory.hashes):
        return  # no patch can supply a library that is not there
    for survey in evidence.snapshot.surveys:
        for patch in survey.patches:
            if shows(patch.symptom, failure) and survey.status(patch).state == "needed":
                detail = f"of {survey.distribution}, which the patch {patch.id} repairs"
                yield cause.found(
                    detail,
                    (patch.summary, *patch.upstream),
                    fix=evidence.patch_command(patch.id),
                    patches=[patch.id],
                )
    for package in evidence.inventory.distributions:
        for defect in evidence.catalog.defects_of(package.name):
            applies = defect.names(package.name, package.release)
            if isinstance(defect, Advisory) and applies and shows(defect.symptom, failure):
                yield Diagnosis(advisory_finding(defect, str(package)))


CAUSES = (Cause("known-defect", "the error matches a known defect {}", on_failure=_known_defect),)
