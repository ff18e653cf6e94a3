usage:
  mandatory-flags:
    desc: Install lmv into the environment that runs Snakemake, since the rules import it.
    flags: ""
  software-stack-deployment:
    conda: false
    apptainer: false
    apptainer+conda: false
  report: true
