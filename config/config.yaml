studies:
  - config/studies/paper_example.yaml
  - config/studies/toy_sweep.yaml
  - config/studies/starts.yaml
  - config/studies/admissibility.yaml
  - config/studies/free_centres.yaml
  - config/studies/outliers.yaml
  - config/studies/diabetes.yaml
  - config/studies/digits.yaml
  - config/studies/sparse_curves.yaml
  - config/studies/echoes.yaml
  - config/studies/doses.yaml
  - config/studies/comparison.yaml
out: results
cluster:
  type: local
