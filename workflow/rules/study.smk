# Rules declare markers and never the store, which Snakemake would delete before a rerun.
STUDY = f"{RUN.work}/{{study}}"


wildcard_constraints:
    study="[^/]+",


# Snakemake's own process has read the data already, to refuse bad input before any solve.
rule data:
    """Read or generate the data, and check the study against it."""
    localrule: True
    output:
        f"{STUDY}/data.done",
    log:
        f"{STUDY}/data.log",
    params:
        fingerprint=lambda wildcards: RUN.version(wildcards.study, "data"),
    run:
        RUN.studies[wildcards.study].take_data(log[0])


rule solve:
    """Solve on a Dask cluster what the journal lacks."""
    input:
        rules.data.output,
    output:
        f"{STUDY}/solve.done",
    log:
        f"{STUDY}/solve.log",
    # Snakemake caps this at --cores. `workflow.cores` would fail for `snakemake --report`.
    threads: 100_000
    run:
        RUN.solve(wildcards.study, log[0], threads)


rule store:
    """Aggregate the journal into the zarr store."""
    input:
        rules.solve.output,
    output:
        f"{STUDY}/store.done",
    log:
        f"{STUDY}/store.log",
    run:
        RUN.studies[wildcards.study].write_store(log[0])


rule report:
    """Draw the study's HTML page."""
    input:
        rules.store.output,
    output:
        report(
            f"{STUDY}/report.html",
            caption="../report/study.rst",
            category="Studies",
            labels={"study": "{study}"},
        ),
    log:
        f"{STUDY}/report.log",
    params:
        fingerprint=lambda wildcards: RUN.version(wildcards.study, "report"),
    run:
        RUN.studies[wildcards.study].draw_report(log[0])
