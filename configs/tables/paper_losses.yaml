title: The paper's losses and stages on the compact network
shared: {recipe: paper, budget: cpu, architecture: compact, unit_length: true}
rows:
  Source only: {cdd_weight: 0, ccpa_weight: 0}
  CDD: {ccpa_weight: 0, seeds: 1}
  CCPA: {cdd_weight: 0, seeds: 1}
  CDD and CCPA: {}
  Supervised: {cdd_weight: 0, ccpa_weight: 0, reverse: true, score: source, seeds: 1}
