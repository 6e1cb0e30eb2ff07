# The same method, sized to learn on a two-core CPU in minutes.
network:
  backbone: keypoints
  chunk_size: 100
  actions_per_token: 10
  width: 96
  heads: 4
  feedforward: 256
  pre_norm: true
  dropout: 0
  encoder_layers: 2
  decoder_layers: 2
  cvae_layers: 1
  latent_size: 32
image_size: [120, 160]
steps: 4000
batch_size: 32
learning_rate: 0.002
schedule: one_cycle
adam_beta2: 0.95
max_gradient_norm: 1
kl_weight: 10
state_noise: 0.1
validation_share: 0.1
