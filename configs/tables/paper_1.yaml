title: The paper's Table I, its own rows
shared: {recipe: paper}
rows:
  Source only, on the source: {cdd_weight: 0, ccpa_weight: 0, score: source}
  Supervised on the target: {cdd_weight: 0, ccpa_weight: 0, reverse: true, score: source}
  Source only: {cdd_weight: 0, ccpa_weight: 0}
  CDD and CCPA: {}
