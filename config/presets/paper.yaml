# The network and optimiser of the ACT paper. Train it on a GPU.
network:
  backbone: resnet18
  chunk_size: 100
  width: 512
  heads: 8
  feedforward: 3200
  encoder_layers: 4
  decoder_layers: 1 # The paper's code builds 7, but reads its actions from the first.
  cvae_layers: 4
  latent_size: 32
  dropout: 0.1
steps: 10000
batch_size: 8
learning_rate: 0.00001
kl_weight: 10
