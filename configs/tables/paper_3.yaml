title: The paper's Table III, its own rows, from the target to the source
shared: {recipe: paper, reverse: true}
rows:
  Supervised: {cdd_weight: 0, ccpa_weight: 0, reverse: false, score: source}
  No adaptation: {cdd_weight: 0, ccpa_weight: 0}
  CDD and CCPA: {}
