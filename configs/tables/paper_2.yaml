title: The paper's Table II
shared: {recipe: paper}
rows:
  CDD and CCPA: {}
  Without CDD: {cdd_weight: 0}
  Without CCPA: {ccpa_weight: 0}
  Without either: {cdd_weight: 0, ccpa_weight: 0}
  λ1 = 0.3: {cdd_weight: 0.3}
  λ1 = 0.6: {cdd_weight: 0.6}
  λ1 = 0.9: {cdd_weight: 0.9}
  λ2 = 0.3: {ccpa_weight: 0.3}
  λ2 = 0.6: {ccpa_weight: 0.6}
  λ2 = 0.9: {ccpa_weight: 0.9}
  η = 0: {dice_weight: 0}
  η = 0.2: {dice_weight: 0.2}
  η = 0.4: {dice_weight: 0.4}
  η = 0.6: {dice_weight: 0.6}
  η = 0.8: {dice_weight: 0.8}
