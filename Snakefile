include: "workflow/Snakefile"


rule main:
    default_target: True
    input:
        rules.all.input,
