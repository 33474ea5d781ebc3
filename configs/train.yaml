# The default recipe. docs/training.md explains each option; any top-level key can be given as --key value.
imports: [$import os, $import sys]

# ---- Data. With none, the run trains on the synthetic phantom.
bundle_root: .
source_dir: null
target_dir: null
labelled_dir: null      # a few labelled scans of the target's kind
output_dir: runs/latest
labels: null            # structure names and their label values, where no dataset.json gives them
missing_structures: background   # a structure that a label lacks is background there, or was left `undrawn`
source_modality: null
target_modality: null
trust: null             # for doubtful headers: qform, sform, or axis codes such as LPS
mmwhs_dir: null         # with the overlay mmwhs.yaml
cache_dir: $@run_folder.work / 'cache'
baseline_dir: null      # another run, to show beside this one in the report
allow_code: false       # of a network that the baseline or the parent carries
voxel_asd: false

# ---- Size. What is null comes from the budget, and the budget from the device.
epochs: 20
seed: 0
device: {_target_: scripts.inference.devices.default_device}
precision: null         # bfloat16, float16 or float32
cuda_graph: false       # on one GPU, replay each step as a CUDA graph
budget: null
architecture: null
batch_size: null
steps_per_epoch: null
pretrained: timm/resnet18.a1_in1k   # for the architecture resnet: a Hugging Face model, a file, or none

budgets:
  demo: {network: compact, max_patch: 64, batch_size: 16, steps_per_epoch: 50, graph_size: 8}
  cpu: {network: resnet, max_patch: 128, batch_size: 16, steps_per_epoch: 120, graph_size: 12, three_planes: true}
  gpu: {network: resnet, max_patch: 256, batch_size: 32, steps_per_epoch: 400, graph_size: 16,
        volume_network: unet3d, volume_patch: 96, volume_batch_size: 4}
  paper: {network: drn, min_patch: 256, max_patch: 256, batch_size: 16, steps_per_epoch: 500, graph_size: 32}
architectures:
  compact: {class: CompactSegmenter, spatial_dims: 2, arguments: {widths: [16, 32, 64, 128], first_stride: 2}}
  resnet: {class: ResNetSegmenter, spatial_dims: 2, arguments: {widths: [32, 64, 128]}}
  unet3d: {class: CompactSegmenter, spatial_dims: 3, arguments: {widths: [24, 48, 96, 192, 256], first_stride: 1}}
  drn:
    class: DilatedResidualSegmenter
    spatial_dims: 2
    arguments: {blocks: [3, 4, 23, 3], width: 16, feature_channels: 512, dropout: 0.1}

# ---- The plan. What is null is chosen from the data.
plan_file: null   # another run's plan.json, to use as it is
spacing: null
patch: null
slice_axis: null
windows: null
any_pose: null

# ---- The recipe
randomise_shapes: true
randomise_contrast: true
source_easing: 0.3          # the part of the contrast randomisation that labelled patches keep after the first stage
edge_pull: 8.0              # how strongly the borders of pseudo-labels are drawn to the image's edges
dice_weight: 1.0            # η
self_training_weight: 1.0
cdd_weight: 0.03            # λ1
ccpa_weight: 0.1            # λ2
unit_length: true
weight_decay: 0.01
teacher_horizon: 0.05
tolerated_drops: {source_dice: 0.1, labelled_dice: 0.1, agreement: 0.2, plausibility: 0.15}

stages:
- name: source
  share: 0.4
  learning_rate: 2.0e-3
  final_learning_rate: 7.0e-4
  warm_up: 0.05
  objectives: {segmentation: 1}
- name: adaptation
  when: {labelled: false}
  share: 0.6
  rounds: 4
  learning_rate: 1.0e-3
  final_learning_rate: 5.0e-5
  eased: true
  objectives: {segmentation: 1, self_training: '@self_training_weight', cdd: '@cdd_weight', ccpa: '@ccpa_weight'}
- name: labels
  when: {labelled: true}
  share: 0.15
  learning_rate: 1.0e-3
  final_learning_rate: 3.0e-4
  draws: {source: 1, labelled: 3}
  eased: true
  objectives: {segmentation: 1}
- name: labels and pseudo-labels
  when: {labelled: true}
  share: 0.45
  rounds: 6
  learning_rate: 1.0e-3
  final_learning_rate: 5.0e-5
  draws: {source: 1, labelled: 3, target: 4}
  eased: true
  snap_to_edges: false   # the labels now say where borders lie
  cutmix: 0.7
  objectives: {segmentation: 1, self_training: '@self_training_weight'}

objectives:
  segmentation:
    _target_: scripts.adaptation.hybrid_loss.HybridLoss
    dice_weight: '@dice_weight'
  self_training:
    _target_: scripts.adaptation.self_training.SelfTraining
    dice_weight: '@dice_weight'
  cdd:
    _target_: scripts.adaptation.cdd.ConditionalDomainDiscriminator
    feature_channels: $@network.segmenter.feature_channels
    num_classes: $@plan.num_classes
    spatial_dims: $@plan.spatial_dims
    joint_channels: 32
    width: 32
    blocks: 2
    grid: '@graph_size'
  ccpa:
    _target_: scripts.adaptation.ccpa.PrototypeAligner
    feature_channels: $@network.segmenter.feature_channels
    num_classes: $@plan.num_classes
    graph_size: '@graph_size'
    unit_length: '@unit_length'
    detach_confidence: '@unit_length'
    use_classes: true
graph_size: $@size.graph_size_for(@plan.spatial_dims)

sampler:
  _target_: scripts.augmentation.sampling.PatchSampler
  plan: '@plan'
elastic: {_target_: scripts.augmentation.elastic.RandomLabelGuidedElastic, prob: 0.5}
source_transforms:
- {_target_: scripts.augmentation.contrast.RandomClassIntensities, prob: 0.5}
- {_target_: scripts.augmentation.contrast.RandomIntensityCurve, prob: 0.4}
- {_target_: scripts.augmentation.contrast.RandomConvolutions, prob: 0.3}
- {_target_: scripts.augmentation.contrast.RandomInversion, prob: 0.15}
- {_target_: scripts.augmentation.contrast.RandomShading, prob: 0.8}
- {_target_: scripts.augmentation.contrast.RandomBlurAndNoise, prob: 0.5}
target_transforms:
- {_target_: scripts.augmentation.contrast.RandomIntensityCurve, prob: 0.4}
- {_target_: scripts.augmentation.contrast.RandomConvolutions, prob: 0.3}
- {_target_: scripts.augmentation.contrast.RandomInversion, prob: 0.15}
- {_target_: scripts.augmentation.contrast.RandomShading, prob: 0.8}
- {_target_: scripts.augmentation.contrast.RandomBlurAndNoise, prob: 0.5}

# ---- The wiring, from here on. From the data to a plan
merged_config: null   # filled in as the run starts, to be saved and compared on resuming
parent: null          # the model to start from, which adapt.yaml sets
run_folder:
  _target_: scripts.training.run_folder.RunFolder
  config: '@merged_config'
  parent: '@parent'
  path: '@output_dir'
dataset_dir: '@source_dir'
roles:
  _target_: scripts.training.roles.gather_roles
  source_dir: '@dataset_dir'
  target_dir: '@target_dir'
  labelled_dir: '@labelled_dir'
  parent: '@parent'
  work_dir: $@run_folder.work
  mmwhs_dir: '@mmwhs_dir'
  source_modality: '@source_modality'
  target_modality: '@target_modality'
  labels: '@labels'
  trust: '@trust'
survey:
  _target_: scripts.training.roles.check_cases
  roles: '@roles'
  train: '@train#dataset#data'
  validation: '@validate#dataset#data'
  labelled: $@roles.labelled
  missing_structures: '@missing_structures'
size:
  _target_: scripts.planning.budget.choose_budget
  budgets: '@budgets'
  name: '@budget'
  device: '@device'
  built_in_data: $@roles.built_in
  network: '@architecture'
  batch_size: '@batch_size'
  steps_per_epoch: '@steps_per_epoch'
  structures: $len(@survey.structures)
plan:
  _target_: scripts.planning.planner.make_plan
  survey: '@survey'
  budget: '@size'
  networks: '@architectures'
  resumed: $@run_folder.plan
  parent: $@roles.parent_plan
  plan_file: '@plan_file'
  architecture: '@architecture'
  spacing: '@spacing'
  patch: '@patch'
  slice_axis: '@slice_axis'
  windows: '@windows'
  any_pose: '@any_pose'

# ---- The trainer
seeded: $torch.manual_seed(@seed)
network_def:
  _target_: scripts.networks.volume.VolumeSegmenter
  _requires_: '@seeded'
  plan: '@plan'
network: '@network_def'
model:
  _target_: scripts.training.model.SegmenterWithObjectives
  network: '@network'
  objectives: '@objectives'
  device: '@device'
optimizer:
  _target_: torch.optim.AdamW
  params: $@model.parameters()
  weight_decay: '@weight_decay'
  fused: true
teacher:
  _target_: scripts.training.teacher.Teacher
  model: '@model'
  horizon: '@teacher_horizon'
dtype: {_target_: scripts.inference.devices.precision_for, device: '@device', name: '@precision'}
predictor:
  _target_: scripts.inference.predictor.Predictor
  plan: '@plan'
  network: $@teacher.network
  inferer: '@train#inferer'
  device: '@device'
  precision: '@dtype'
target:
  _target_: scripts.datasets.prepared.PreparedCases
  data: $@roles.target
  kept: $@survey.kept
  plan: '@plan'
  cache_dir: '@cache_dir'
labelled:
  _target_: scripts.datasets.prepared.PreparedCases
  data: $@roles.labelled
  kept: $@survey.kept
  plan: '@plan'
  cache_dir: '@cache_dir'
datasets: {source: '@train#dataset', labelled: '@labelled', target: '@target'}
pseudo_labels:
  _target_: scripts.training.pseudo_labels.PseudoLabels
  target: '@target'
  predictor: '@predictor'
  folder: $@run_folder.work / 'pseudo_labels'
  smoothing_mm: 3.0
  edge_pull: '@edge_pull'
  least_confidence: 0.75
  mine_hard_negatives: true
batches:
  _target_: scripts.training.batches.Batches
  sampler: '@sampler'
  size: $@size.batch_size_for(@plan.spatial_dims)
  elastic: '@elastic'
  source_transforms: '@source_transforms'
  target_transforms: '@target_transforms'
  source_easing: '@source_easing'
  randomise_shapes: '@randomise_shapes'
  randomise_contrast: '@randomise_contrast'
history:
  _target_: scripts.training.history.History
  folder: $@run_folder.path
selection:
  _target_: scripts.training.selection.WeightSelection
  validation: '@validate#dataset'
  predictor: '@predictor'
  tolerated_drops: '@tolerated_drops'
  has_parent: $bool(@parent)
checkpoints:
  _target_: scripts.training.checkpoints.Checkpoints
  path: $@run_folder.checkpoint
  also: {selection: '@selection', history: '@history'}
encoder:
  _target_: scripts.training.pretrained.PretrainedEncoder
  source: '@pretrained'

validate:
  dataset:
    _target_: scripts.datasets.prepared.PreparedCases
    data: $@roles.validation
    kept: $@survey.kept
    plan: '@plan'
    cache_dir: '@cache_dir'
train:
  dataset:
    _target_: scripts.datasets.prepared.PreparedCases
    data: $@roles.train
    kept: $@survey.kept
    plan: '@plan'
    cache_dir: '@cache_dir'
  inferer:
    _target_: scripts.inference.inferer.PlannedInferer
    plan: '@plan'
  handlers:
  - {_target_: scripts.training.history.ProgressBar}
  trainer:
    _target_: scripts.training.trainer.StagedTrainer
    device: '@device'
    max_epochs: '@epochs'
    epoch_length: $@size.steps_per_epoch
    stages: '@stages'
    model: '@model'
    optimizer: '@optimizer'
    teacher: '@teacher'
    datasets: '@datasets'
    batches: '@batches'
    pseudo_labels: '@pseudo_labels'
    precision: '@dtype'
    seed: '@seed'
    cuda_graph: '@cuda_graph'
    train_handlers: '@train#handlers'
    run_handlers: ['@encoder', '@history', '@selection', '@checkpoints']   # the last saves the state of the others

baseline:
  _target_: scripts.training.conclusion.load_baseline
  run: '@baseline_dir'
  device: '@device'
  allow_code: '@allow_code'
lineage:
  _target_: scripts.training.lineage.Lineage
  folder: '@run_folder'
  survey: '@survey'
  budget: '@size'
  encoder: '@encoder'
  parent: '@parent'
  synthetic: $@roles.synthetic
conclusion:
  _target_: scripts.training.conclusion.Conclusion
  trainer: '@train#trainer'
  folder: '@run_folder'
  lineage: '@lineage'
  parent: '@parent'
  roles: '@roles'
  survey: '@survey'
  selection: '@selection'
  history: '@history'
  device: '@device'
  baseline: '@baseline'
  voxel_asd: '@voxel_asd'
cases: {source: '@train#dataset#data', validation: '@validate#dataset#data', labelled: '@labelled#data', target: '@target#data'}

initialize: ['$sys.path.insert(0, os.path.abspath(@bundle_root))', {_target_: scripts.invocation.adopt_workflow}]
run:
- '@baseline'
- $print(@plan.describe())
- $@run_folder.complete(@plan, @size.steps_per_epoch, @cases, [@checkpoints.resume, @train#trainer.run, @conclusion.run])
training: '@run'
