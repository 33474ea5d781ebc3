# Over any recipe: its lower bound. The same network, plan and steps, and no target image reaches training.
randomise_contrast: false
self_training_weight: 0
cdd_weight: 0
ccpa_weight: 0
