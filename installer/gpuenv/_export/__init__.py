"""What a run can write for other programs: the SBOM and the timeline."""
