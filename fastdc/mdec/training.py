"""MDEC from end to end: pre-train, and then run Algorithm 1."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from fastdc.features.inputs import Inputs
from fastdc.mdec.algorithm1 import Callback, cluster, encode
from fastdc.mdec.autoencoder import pretrain
from fastdc.mdec.config import MDECConfig, NetworkConfig
from fastdc.mdec.imitation import Imitation
from fastdc.mdec.network import Network, Stack
from fastdc.mdec.objective import Objective
from fastdc.ops.kmeans import cluster_means, kmeans
from fastdc.runtime.job import Job
from fastdc.runtime.replay import is_replay_wanted
from fastdc.runtime.threads import threads_for
from fastdc.start.partition import Partition


class TrainedNetwork(NamedTuple):
    encoder: Stack
    centers: Tensor
    start: Tensor
    labels: Tensor  # at the last refresh
    history: dict[str, list[float]]


def train(
    job: Job,
    features_key: str,
    inputs: Inputs,
    neighbors: Tensor,
    first: Partition | None,
    config: MDECConfig,
    callback: Callback | None,
) -> TrainedNetwork:
    """Only the paper's pre-training can do without a `first` partition. It depends on the features alone."""
    job = replace(
        job, replays=is_replay_wanted(job.device) and inputs.block is not None and job.ranks.size == 1
    )
    neighbors = neighbors[:, : config.n_neighbors].contiguous().to(job.device)
    start = None if first is None else first.labels.to(job.device)
    with threads_for(config.network.batch_size * n_weights(inputs.width, config.network)):
        objective: Objective
        if config.network.pretraining == "imitation":
            assert start is not None and first is not None
            objective = Imitation(job, inputs, neighbors, start, first.held, config)
            objective.pretrain()
        else:
            encoder, decoder = pretrain(
                replace(job, key=features_key).under(config.network), inputs, config.network
            )
            codes = encode(encoder, inputs, job.ranks)
            if start is None:
                start = job.once("running k-means", lambda: _kmeans_on(codes, config, job.seed)).to(
                    job.device
                )
            centers = cluster_means(codes, start, config.n_clusters)[0]
            objective = Objective(job, inputs, neighbors, Network(encoder, decoder, centers), config)
        labels, history = cluster(objective, start, callback)
    return TrainedNetwork(objective.network.encoder, objective.network.centers, start.cpu(), labels, history)


def n_weights(n_inputs: int, config: NetworkConfig) -> int:
    return sum(a * b for a, b in pairwise([n_inputs, *config.hidden_dims, config.embedding_dim]))


def _kmeans_on(codes: Tensor, config: MDECConfig, seed: int) -> Tensor:
    """On their directions, since a code's length says more about ink or word count than about its group."""
    points = torch.nn.functional.normalize(codes) if codes.shape[1] > 2 else codes
    return kmeans(points.cpu(), config.n_clusters, seed, config.n_starts).labels
