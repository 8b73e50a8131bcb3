"""PPO's loss in torch: its definition, and the update wherever the fused one does not apply."""

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Categorical, Normal

from rlapps.agents.ppo_fused import ADAM_EPSILON, STATISTICS, Networks, Objective
from rlapps.agents.rollouts import Rollout
from rlapps.nn import torch_layers
from rlapps.nn.architecture import Architecture
from rlapps.nn.dense import Adam
from rlapps.spaces import Float32Array, Floats, Integers

Shapes = tuple[Architecture, Architecture]  # The actor's and the critic's.


def loss(
    shapes: Shapes,
    nets: Networks,
    flat: Tensor,
    objective: Objective,
    batch: list[Tensor],
    memories: Tensor,
) -> tuple[Tensor, Tensor]:
    """Equation 9 of Schulman et al. (2017), and the means of the STATISTICS."""
    inputs, masks, actions, old_log_probs, advantages, returns, starts = batch
    actor, critic, log_stds = flat.split([shapes[0].size, shapes[1].size, len(nets.log_stds)])
    outputs, _ = torch_layers.run(shapes[0], actor, inputs, memories[0], starts)
    values, _ = torch_layers.run(shapes[1], critic, inputs, memories[1], starts)
    if len(nets.choices):
        logits = outputs.masked_fill(~masks, torch.finfo(outputs.dtype).min)
        parts = [
            Categorical(logits=part, validate_args=False)
            for part in logits.split(nets.choices.tolist(), dim=1)
        ]
        log_probs = torch.stack([p.log_prob(actions[:, i]) for i, p in enumerate(parts)]).sum(0)
        entropy = torch.stack([part.entropy() for part in parts]).sum(0).mean()
    else:
        gaussian = Normal(outputs, log_stds.exp(), validate_args=False)
        log_probs, entropy = gaussian.log_prob(actions).sum(1), gaussian.entropy().sum(1).mean()

    if objective.normalize_advantage and len(advantages) > 1:
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    log_ratio, clip = log_probs - old_log_probs, objective.clip_range
    ratio = log_ratio.exp()
    policy_loss = -torch.min(
        ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages
    ).mean()
    value_loss = (values - returns).square().sum(1).mean()

    total = policy_loss + objective.vf_coef * value_loss - objective.ent_coef * entropy
    divergence, clipped = (ratio - 1 - log_ratio).mean(), ((ratio - 1).abs() > clip).float().mean()
    return total, torch.stack([policy_loss, value_loss, entropy, divergence, clipped]).detach()


def tensors(rollout: Rollout, device: torch.device) -> list[Tensor]:
    return [
        torch.as_tensor(array.astype(np.float32) if array.dtype == float else array, device=device)
        for array in rollout
    ]


def update(
    device: torch.device,
    shapes: Shapes,
    first_memories: Float32Array,
    nets: Networks,
    adam: Adam,
    objective: Objective,
    rollout: Rollout,
    orders: Integers,
    batch_size: int,
    rate: float,
    frozen: int = 0,
) -> Floats:
    """As `ppo_fused.update`. The numpy buffers stay the one home of the weights and moments."""
    homes = (adam.parameters, adam.first_moments, adam.second_moments)
    flat, first, second = (torch.tensor(array, device=device) for array in homes)
    flat.requires_grad_()
    data, memories = tensors(rollout, device), torch.as_tensor(first_memories, device=device)
    sums, n_envs = torch.zeros(len(STATISTICS), device=device), memories.shape[1]
    for order in torch.as_tensor(orders, device=device):
        for chosen in order.split(batch_size):
            rows, starting = chosen, memories
            if shapes[0].memory:  # What is chosen is copies, each with all of its steps.
                steps = torch.arange(0, len(data[0]), n_envs, device=device)
                rows, starting = (steps[:, None] + chosen).ravel(), memories[:, chosen]
            batch = [tensor[rows] for tensor in data]
            total, statistics = loss(shapes, nets, flat, objective, batch, starting)
            (gradient,) = torch.autograd.grad(total, flat)
            gradient[:frozen] = 0
            torch_layers.adam_step(
                flat,
                gradient,
                (first, second),
                adam.updates[0],
                rate,
                objective.max_grad_norm,
                ADAM_EPSILON,
            )
            sums += statistics * len(chosen)
            adam.updates[0] += 1
    for home, tensor in zip(homes, (flat, first, second), strict=True):
        home[:] = tensor.detach().cpu().numpy()
    return sums.cpu().numpy().astype(np.float64)
